#pragma once

#include <set>

#include "porting/setup_run.hpp"

namespace kbuild {

// A project as setup.py has left it: its own files, and over them the generated ones.
class SourceTree {
 public:
  SourceTree(fs::path root, const FileSet& generated)
      : root_(std::move(root)), generated_(generated) {}

  // Nothing for what is missing, is no file, or leaves the project.
  std::optional<std::string> read(const std::string& path) const;

  // The project's files that `sources` may include, under whatever condition.
  std::set<std::string> headers_of(const Strings& sources, const Strings& include_folders,
                                   Gaps& gaps) const;

  // The paths below `from`, with a glob in place of each folder's files of one ending, if all of
  // them are there.
  Strings with_globs(const std::set<std::string>& paths, const fs::path& from = {}) const;

 private:
  Strings headers_in(const Strings& folders) const;

  fs::path root_;
  const FileSet& generated_;
};

}  // namespace kbuild
