#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <stop_token>
#include <string>

#include "support/process.hpp"

namespace kbuild {

enum class GitMode : std::uint16_t {
  file = 0100644,
  executable = 0100755,
  link = 0120000,
  submodule = 0160000
};

struct GitEntry {
  GitMode mode = GitMode::file;
  std::string id;
};

// A commit's files, links and submodules, by path from the work tree's top.
using GitEntries = std::map<std::string, GitEntry>;

struct GitComparison {
  std::set<std::string> differing;
  std::optional<std::string> doubt;  // Why some file could not be compared.
};

// The user's git, in one work tree. A repository's configuration is as untrusted as its files, so
// git is kept from running any filter, hook, monitor or transport, and from writing.
class GitProgram {
 public:
  GitProgram(fs::path top, const Environment& environment, std::stop_token stop);

  const fs::path& top() const { return top_; }
  bool is_installed() const { return program_.has_value(); }

  // Nothing on a branch that has no commit yet.
  std::optional<std::string> head_commit() const;
  GitEntries list(const std::string& commit, const fs::path& folder) const;
  std::string read(const GitEntry& entry) const;
  bool tracks_modes() const;

  // `git ls-files` with these options.
  std::set<std::string> list_files(const Strings& options, const fs::path& folder) const;

  // Compares the files on disk, as git would store them, with these entries.
  GitComparison compare_converted(const GitEntries& files) const;

 private:
  // Status 1 is how git answers "there is none".
  std::optional<std::string> ask(const Strings& arguments) const;
  std::string output_of(const Strings& arguments) const;
  std::string output_for_paths(const Strings& arguments, const Strings& paths) const;
  std::set<std::string> filter_drivers() const;
  Strings differing_unfiltered(const GitEntries& files, const std::set<std::string>& drivers) const;
  bool index_vouches(const std::string& listing, const std::string& path, const GitEntry& entry,
                     const fs::path& index) const;

  fs::path top_;
  std::optional<fs::path> program_;
  Environment environment_;
  std::stop_token stop_;
};

}  // namespace kbuild
