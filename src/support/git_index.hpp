#pragma once

#include <cstdint>
#include <map>
#include <memory>

#include "support/files.hpp"

namespace kbuild {

// What `git status --ignored` says of a file.
enum class Tracking : std::uint8_t { tracked, untracked, ignored };

// Tells which files below a folder git tracks, in its submodules too. A file counts as tracked from
// `git add` on. Each method throws if an index cannot be read.
class GitIndex {
 public:
  // `folder` is absolute and free of links.
  explicit GitIndex(const fs::path& folder);
  GitIndex(GitIndex&&) = delete;
  ~GitIndex();

  bool is_in_work_tree() const { return !top_.empty(); }
  bool tracks_any();

  // `path` is relative to the folder. It may lead through links to other folders below that one.
  Tracking status(const fs::path& path);

 private:
  class Repository;

  Repository& repository(const fs::path& top);
  Tracking status_in(const fs::path& parent, const fs::path& name);

  fs::path folder_;
  fs::path top_;
  std::map<fs::path, std::unique_ptr<Repository>> repositories_;
  std::map<fs::path, fs::path> real_folders_;
  std::map<fs::path, fs::path> tops_;  // The work tree of each folder.
};

}  // namespace kbuild
