#include "spec/file_filter.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "spec/project.hpp"
#include "support/error.hpp"

namespace kbuild {

FileFilter::FileFilter(const fs::path& root, const std::string& anchor, Untracked untracked)
    : index_(root), applies_(index_.is_in_work_tree()), untracked_(untracked) {
  const Tracking tracking = status(anchor);
  // A pattern such as build* hides the spec from an author who has added all else.
  if (tracking == Tracking::tracked || (tracking == Tracking::ignored && index_.tracks_any())) {
    return;
  }
  untracked_ = Untracked::take;
  const auto is_ignored = [&](const std::string& path) {
    return status(path) == Tracking::ignored;
  };
  // Such as an sdist that was unpacked in some repository's scratch folder.
  if (tracking == Tracking::ignored &&
      std::ranges::all_of(list_project_files(root, "."), is_ignored)) {
    applies_ = false;
  }
}

Tracking FileFilter::status(const std::string& path) {
  try {
    return applies_ ? index_.status(path) : Tracking::tracked;
  } catch (const Error& error) {
    failure_ = error.what();
    applies_ = false;
    return Tracking::tracked;
  }
}

bool FileFilter::admits(const std::string& path) {
  const Tracking tracking = status(path);
  if (tracking == Tracking::tracked) {
    return true;
  }
  unversioned_[path] = tracking;
  return tracking == Tracking::untracked && untracked_ == Untracked::take;
}

Strings FileFilter::warnings() const {
  std::map<Tracking, Strings> paths;
  for (const auto& [path, tracking] : unversioned_) {
    paths[tracking].push_back(path);
  }
  Strings texts;
  if (untracked_ == Untracked::leave_out && paths.contains(Tracking::untracked)) {
    texts.push_back(
        fmt::format("left out, since git does not track them: {}; `git add` those that belong",
                    join(paths.at(Tracking::untracked), ", ")));
  }
  if (paths.contains(Tracking::ignored)) {
    texts.push_back(
        fmt::format("left out, since git ignores them: {}; `git add --force` those that belong",
                    join(paths.at(Tracking::ignored), ", ")));
  }
  return texts;
}

}  // namespace kbuild
