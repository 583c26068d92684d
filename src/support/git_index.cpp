#include "support/git_index.hpp"

#include <set>

#include "support/git.hpp"
#include "support/libgit2.hpp"

namespace kbuild {

// One work tree. Paths are relative to its top.
class GitIndex::Repository {
 public:
  Repository(const fs::path& top, const fs::path& folder)
      : git_(top, current_environment(), {}), folder_(folder) {
    try {
      read_with_library();
    } catch (const Error&) {
      // libgit2 knows neither a split or sparse index, nor reftable and SHA-256.
      if (!git_.is_installed()) {
        throw;
      }
      repository_.reset();
      tracked_ = git_.list_files({"--cached"}, folder);
    }
  }

  bool tracks_any() const { return !tracked_.empty(); }

  bool tracks(const std::string& path) const { return tracked_.contains(path); }

  // The path of a folder ends in '/'.
  Tracking status(const std::string& path) {
    if (tracks(path.ends_with('/') ? path.substr(0, path.size() - 1) : path)) {
      return Tracking::tracked;
    }
    return is_ignored(path) ? Tracking::ignored : Tracking::untracked;
  }

 private:
  static constexpr std::string_view unreadable = "libgit2 cannot read the index";

  void read_with_library() {
    repository_ =
        libgit2::make(unreadable, git_repository_free, git_repository_open, git_.top().c_str());
    const auto index =
        libgit2::make(unreadable, git_index_free, git_repository_index, repository_.get());
    const std::string prefix = folder_ / "";
    for (std::size_t i = 0; i < git_index_entrycount(index.get()); ++i) {
      const std::string_view path = git_index_get_byindex(index.get(), i)->path;
      if (path.starts_with(prefix)) {
        tracked_.emplace(path);
      }
    }
  }

  // Where a pattern is negated in a subfolder, libgit2 disagrees with git. So git comes first.
  bool is_ignored(const std::string& path) {
    if (git_.is_installed()) {
      if (!untracked_) {
        untracked_ = git_.list_files({"--others", "--exclude-standard"}, folder_);
      }
      return !untracked_->contains(path);
    }
    int ignored = 0;
    libgit2::check(git_ignore_path_is_ignored(&ignored, repository_.get(), path.c_str()),
                   unreadable);
    return ignored != 0;
  }

  GitLibrary library_;
  GitProgram git_;
  fs::path folder_;
  std::shared_ptr<git_repository> repository_;
  std::set<std::string> tracked_;
  std::optional<std::set<std::string>> untracked_;
};

GitIndex::GitIndex(const fs::path& folder)
    : folder_(folder), top_(find_work_tree(folder, current_environment()).value_or("")) {}

GitIndex::~GitIndex() = default;

GitIndex::Repository& GitIndex::repository(const fs::path& top) {
  std::unique_ptr<Repository>& known = repositories_[top];
  if (!known) {
    known = std::make_unique<Repository>(
        top, top == top_ && top != folder_ ? folder_.lexically_relative(top) : "");
  }
  return *known;
}

bool GitIndex::tracks_any() { return repository(top_).tracks_any(); }

Tracking GitIndex::status(const fs::path& path) {
  fs::path& real = real_folders_[path.parent_path()];
  if (real.empty()) {
    real = fs::canonical(folder_ / path.parent_path());
  }
  return status_in(real, path.filename());
}

Tracking GitIndex::status_in(const fs::path& parent, const fs::path& name) {
  fs::path& top = tops_[parent];
  if (top.empty()) {
    top = find_work_tree(parent, {}).value_or(top_);
  }
  const std::string path = (parent / name).lexically_relative(top_);
  if (top == top_ || !is_within(top, folder_) || repository(top_).tracks(path)) {
    return repository(top_).status(path);
  }
  // A clone within the project is part of it only as a submodule, or file by file.
  const Tracking clone = status_in(top.parent_path(), top.filename() / "");
  const Tracking file = repository(top).status((parent / name).lexically_relative(top));
  return std::max(clone, file);
}

}  // namespace kbuild
