#pragma once

#include <map>
#include <optional>
#include <string>

#include "support/git_index.hpp"
#include "support/text.hpp"

namespace kbuild {

// What becomes of a file that git neither tracks nor ignores. A build that is only for this machine
// takes it, so that a new module can be tried before `git add`.
enum class Untracked : std::uint8_t { leave_out, take };

// Decides whether a file may ship that was found only by its name or its folder. Scratch files and
// local secrets are found in the same way, and git is where authors tell them apart.
class FileFilter {
 public:
  // `anchor` is a file without which `root` would be nothing, such as its spec. Until git tracks
  // that, the author has not chosen the files, and only ignored ones are left out.
  FileFilter(const fs::path& root, const std::string& anchor, Untracked untracked);

  bool admits(const std::string& path);

  // Those of the files asked about that git does not track, be they admitted or not.
  const std::map<std::string, Tracking>& unversioned() const { return unversioned_; }

  // They name what was left out.
  Strings warnings() const;

  // Why git's index could not be read, if so. All files are then admitted.
  const std::optional<std::string>& failure() const { return failure_; }

 private:
  Tracking status(const std::string& path);

  GitIndex index_;
  bool applies_;
  Untracked untracked_;
  std::optional<std::string> failure_;
  std::map<std::string, Tracking> unversioned_;
};

}  // namespace kbuild
