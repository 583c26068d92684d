#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "release/gate.hpp"
#include "release/source_record.hpp"
#include "support/blob.hpp"
#include "support/json.hpp"

namespace kbuild {

inline constexpr std::string_view manifest_file = "kbuild-package.json";
inline constexpr int manifest_format = 1;

struct BuiltVariant {
  fs::path folder;
  FileSet files;
  Json metadata;
  SourceRecord origin;

  Strings archs() const;
};

// Variants of one version of one kernel, and what is published with them.
struct ReleaseTree {
  std::string name;
  std::uint64_t version = 0;
  std::map<std::string, BuiltVariant> variants;
  std::optional<Blob> card;
  FileSet benchmarks;
  fs::path extras_folder;           // Where those two are.
  std::optional<fs::path> project;  // The one that the tree has been compared with.
  std::optional<std::string> repo_id;
  std::optional<std::string> branch;
  std::optional<std::string> arch;  // Set in a tree that is cut down to one GPU architecture.

  // "v1", or "v1-sm_90".
  std::string label() const;
};

// `folder` is a project, a build's output or a package. With `only`, other variants are left out.
// The result has not been checked for unity; merge_trees does that.
ReleaseTree read_release_tree(const fs::path& folder, const Strings& only = {});

bool from_same_sources(const ReleaseTree& first, const ReleaseTree& second);

// Refuses variants of different sources, and namesakes with different bytes.
ReleaseTree merge_trees(const std::vector<ReleaseTree>& trees, Gate& gate, Reporter& reporter);

}  // namespace kbuild
