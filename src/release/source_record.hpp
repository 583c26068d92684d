#pragma once

#include <optional>
#include <string>

#include "tree/git_state.hpp"

namespace kbuild {

// What a variant records of the sources that it was built from.
struct SourceRecord {
  std::optional<std::string> sources;  // The hash of its build's inputs, if kbuild made it.
  std::optional<GitState> git;

  // `provenance` is the text of the variant's statement, or empty.
  static SourceRecord read(const Json& metadata, std::string_view provenance);

  bool has_commit() const { return git && !git->unknown && !git->commit.empty(); }
  bool is_known() const { return sources || has_commit(); }

  // Two that record nothing agree, since nothing tells them apart.
  bool agrees_with(const SourceRecord& other) const;

  std::string text() const;
};

}  // namespace kbuild
