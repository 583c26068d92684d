#include "support/git.hpp"

#include "support/libgit2.hpp"

namespace kbuild {
namespace {

using libgit2::check;
using libgit2::make;
using libgit2::Owned;

Owned<git_tree_entry> entry_at(const git_tree* tree, const fs::path& path) {
  git_tree_entry* entry = nullptr;
  git_tree_entry_bypath(&entry, tree, path.c_str());
  return {entry, git_tree_entry_free};
}

}  // namespace

GitLibrary::GitLibrary() {
  git_libgit2_init();
  // The check guards against another user's hooks and helpers, which libgit2 never runs. With it,
  // a checkout mounted into a CI container could not be read.
  git_libgit2_opts(GIT_OPT_SET_OWNER_VALIDATION, 0);
}

GitLibrary::~GitLibrary() { git_libgit2_shutdown(); }

std::optional<GitHead> GitHead::find(const fs::path& folder) {
  GitHead head;
  const std::string failure = fmt::format("cannot read the git repository of {}", folder.string());
  git_repository* repository = nullptr;
  const int opened = git_repository_open_ext(&repository, folder.c_str(), 0, nullptr);
  if (opened == GIT_ENOTFOUND) {
    return std::nullopt;
  }
  check(opened, failure);
  head.repository_.reset(repository, git_repository_free);
  if (git_repository_is_bare(repository) != 0 || git_repository_head_unborn(repository) == 1) {
    return std::nullopt;
  }
  git_oid id;
  check(git_reference_name_to_id(&id, repository, "HEAD"), failure);
  const auto commit = make(failure, git_commit_free, git_commit_lookup, repository, &id);
  head.tree_ = make(failure, git_tree_free, git_commit_tree, commit.get());
  head.work_tree_ = fs::canonical(git_repository_workdir(repository));
  head.commit_ = git_oid_tostr_s(&id);
  return head;
}

bool GitHead::holds_unchanged(const fs::path& file) const {
  fs::path path;
  for (const fs::path& part : file.lexically_relative(work_tree_)) {
    path /= part;
    const auto entry = entry_at(tree_.get(), path);
    if (!entry) {
      return false;
    }
    const git_oid* committed = git_tree_entry_id(entry.get());
    switch (git_tree_entry_filemode(entry.get())) {
      case GIT_FILEMODE_TREE:
        continue;
      case GIT_FILEMODE_COMMIT: {
        const auto submodule = find(work_tree_ / path);
        return submodule && submodule->commit_ == git_oid_tostr_s(committed) &&
               submodule->holds_unchanged(file);
      }
      case GIT_FILEMODE_LINK:
        return fs::is_symlink(work_tree_ / path) &&
               read(work_tree_ / path) == fs::read_symlink(work_tree_ / path).string() &&
               holds_unchanged(fs::canonical(file));
      default: {
        // Unlike a plain hash, this applies the repository's line-ending rules.
        git_oid actual;
        return git_repository_hashfile(&actual, repository_.get(), path.c_str(), GIT_OBJECT_BLOB,
                                       nullptr) == 0 &&
               git_oid_equal(&actual, committed) != 0;
      }
    }
  }
  return false;
}

std::optional<std::string> GitHead::read(const fs::path& file) const {
  const auto entry = entry_at(tree_.get(), file.lexically_relative(work_tree_));
  git_blob* blob = nullptr;
  if (!entry || git_blob_lookup(&blob, repository_.get(), git_tree_entry_id(entry.get())) != 0) {
    return std::nullopt;
  }
  const Owned<git_blob> owned(blob, git_blob_free);
  return std::string(static_cast<const char*>(git_blob_rawcontent(blob)), git_blob_rawsize(blob));
}

Strings GitHead::list(const fs::path& folder) const {
  const fs::path path = (folder / "").parent_path().lexically_relative(work_tree_);
  const auto entry = entry_at(tree_.get(), path);
  git_tree* tree = nullptr;
  if ((!entry && path != ".") ||
      git_tree_lookup(&tree, repository_.get(),
                      entry ? git_tree_entry_id(entry.get()) : git_tree_id(tree_.get())) != 0) {
    return {};
  }
  const Owned<git_tree> owned(tree, git_tree_free);
  Strings paths;
  const auto visit = [](const char* parent, const git_tree_entry* child, void* found) {
    if (git_tree_entry_type(child) == GIT_OBJECT_BLOB) {
      static_cast<Strings*>(found)->push_back(std::string(parent) + git_tree_entry_name(child));
    }
    return 0;
  };
  check(git_tree_walk(tree, GIT_TREEWALK_PRE, visit, &paths), "cannot list a git tree");
  return paths;
}

}  // namespace kbuild
