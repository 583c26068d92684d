#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "support/files.hpp"
#include "support/git_program.hpp"

struct git_repository;

namespace kbuild {

// Keeps libgit2 initialised.
class GitLibrary {
 public:
  GitLibrary();
  GitLibrary(const GitLibrary& /*other*/) : GitLibrary() {}
  GitLibrary& operator=(const GitLibrary&) = default;
  ~GitLibrary();
};

// The top of the work tree that holds `folder`, found as git finds it.
std::optional<fs::path> find_work_tree(const fs::path& folder, const Environment& environment);

// The commit that a work tree has checked out. It is read with libgit2, or with the user's git
// where libgit2 cannot, as with reftable and SHA-256. Paths are relative to the work tree's top.
class GitHead {
 public:
  // Lists the commit's files below `folder`. Nothing if the repository has no commit yet. Throws if
  // it cannot be read.
  static std::optional<GitHead> open(const GitProgram& git, const fs::path& folder);

  const std::string& commit() const { return commit_; }
  const GitEntries& entries() const { return entries_; }

  // Whether git compares the executable bit here.
  bool tracks_modes() const { return tracks_modes_; }

  std::string read(const GitEntry& entry) const;

  // Whether `entry` holds these very bytes.
  static bool holds(const GitEntry& entry, std::string_view bytes);

  // Compares files whose bytes are not the commit's, but may be once git has converted them.
  GitComparison compare_converted(const GitEntries& files) const;

 private:
  explicit GitHead(GitProgram git) : git_(std::move(git)) {}

  void read_with_library(const fs::path& folder);
  GitComparison compare_with_library(const GitEntries& files) const;

  GitLibrary library_;
  GitProgram git_;
  std::shared_ptr<git_repository> repository_;  // Null if libgit2 cannot read it.
  std::string commit_;
  GitEntries entries_;
  bool tracks_modes_ = true;
};

}  // namespace kbuild
