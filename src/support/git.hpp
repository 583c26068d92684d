#pragma once

#include <memory>
#include <optional>
#include <string>

#include "support/files.hpp"
#include "support/text.hpp"

struct git_repository;
struct git_tree;

namespace kbuild {

// Keeps libgit2 initialised.
class GitLibrary {
 public:
  GitLibrary();
  GitLibrary(const GitLibrary& /*other*/) : GitLibrary() {}
  GitLibrary& operator=(const GitLibrary&) = default;
  ~GitLibrary();
};

// The commit that a git work tree has checked out. Paths are absolute and free of links.
class GitHead {
 public:
  // Nothing if `folder` is outside git, or its repository has no commit yet.
  static std::optional<GitHead> find(const fs::path& folder);

  const std::string& commit() const { return commit_; }

  // Whether the commit holds `file` as it is on disk. Looks into submodules.
  bool holds_unchanged(const fs::path& file) const;

  std::optional<std::string> read(const fs::path& file) const;

  // The commit's files below `folder`, relative to it.
  Strings list(const fs::path& folder) const;

 private:
  GitHead() = default;

  GitLibrary library_;
  std::shared_ptr<git_repository> repository_;
  std::shared_ptr<git_tree> tree_;
  fs::path work_tree_;
  std::string commit_;
};

}  // namespace kbuild
