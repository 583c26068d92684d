#include "support/git.hpp"

#include <sys/stat.h>

#include "support/digest.hpp"
#include "support/libgit2.hpp"

namespace kbuild {
namespace {

using libgit2::check;
using libgit2::make;

constexpr std::string_view unreadable = "libgit2 cannot read the repository";

dev_t device_of(const fs::path& folder) {
  struct stat status{};
  return stat(folder.c_str(), &status) == 0 ? status.st_dev : 0;
}

// Lists what is below `folder`, and enters no other tree than those on the way there.
void list_tree(git_repository* repository, const git_oid* id, const fs::path& prefix,
               const fs::path& folder, GitEntries& entries) {
  const auto tree = make(unreadable, git_tree_free, git_tree_lookup, repository, id);
  for (std::size_t i = 0; i < git_tree_entrycount(tree.get()); ++i) {
    const git_tree_entry* entry = git_tree_entry_byindex(tree.get(), i);
    const std::string name = git_tree_entry_name(entry);
    if (!folder.empty() && *folder.begin() != name) {
      continue;
    }
    if (git_tree_entry_type(entry) == GIT_OBJECT_TREE) {
      const fs::path rest = folder.empty() ? folder : folder.lexically_relative(name);
      list_tree(repository, git_tree_entry_id(entry), prefix / name, rest == "." ? "" : rest,
                entries);
    } else {
      entries[prefix / name] = {.mode = static_cast<GitMode>(git_tree_entry_filemode(entry)),
                                .id = git_oid_tostr_s(git_tree_entry_id(entry))};
    }
  }
}

bool has_attribute(git_repository* repository, const std::string& path, const char* name) {
  const char* value = nullptr;
  check(git_attr_get(&value, repository, GIT_ATTR_CHECK_FILE_THEN_INDEX, path.c_str(), name),
        unreadable);
  return git_attr_value(value) == GIT_ATTR_VALUE_STRING;
}

}  // namespace

GitLibrary::GitLibrary() {
  git_libgit2_init();
  // The check guards against another user's hooks and helpers, which libgit2 never runs. With it,
  // a checkout mounted into a CI container could not be read.
  git_libgit2_opts(GIT_OPT_SET_OWNER_VALIDATION, 0);
}

GitLibrary::~GitLibrary() { git_libgit2_shutdown(); }

std::optional<fs::path> find_work_tree(const fs::path& folder, const Environment& environment) {
  const Strings ceilings =
      split(variable(environment, "GIT_CEILING_DIRECTORIES").value_or(""), ":");
  for (fs::path top = folder;; top = top.parent_path()) {
    std::error_code denied;
    if (fs::is_regular_file(top / ".git", denied) || fs::exists(top / ".git/HEAD", denied) ||
        (denied == std::errc::permission_denied)) {
      return top;
    }
    if (!top.has_relative_path() || contains(ceilings, top.parent_path().string()) ||
        device_of(top.parent_path()) != device_of(top)) {
      return std::nullopt;
    }
  }
}

std::optional<GitHead> GitHead::open(const GitProgram& git, const fs::path& folder) {
  GitHead head(git);
  try {
    head.read_with_library(folder);
  } catch (const Error& error) {
    if (!git.is_installed()) {
      throw Error(fmt::format("{}, and git is not on PATH", error.what()));
    }
    head.repository_.reset();
    head.commit_ = git.head_commit().value_or("");
    if (!head.commit_.empty()) {
      head.entries_ = git.list(head.commit_, folder);
      head.tracks_modes_ = git.tracks_modes();
    }
  }
  return head.commit_.empty() ? std::nullopt : std::optional(std::move(head));
}

void GitHead::read_with_library(const fs::path& folder) {
  repository_ = make(unreadable, git_repository_free, git_repository_open, git_.top().c_str());
  git_repository* repository = repository_.get();
  if (git_repository_head_unborn(repository) == 1) {
    return;
  }
  git_oid id;
  check(git_reference_name_to_id(&id, repository, "HEAD"), unreadable);
  const auto commit = make(unreadable, git_commit_free, git_commit_lookup, repository, &id);
  list_tree(repository, git_commit_tree_id(commit.get()), "", folder, entries_);
  const auto config = make(unreadable, git_config_free, git_repository_config, repository);
  int tracked = 1;
  tracks_modes_ = git_config_get_bool(&tracked, config.get(), "core.filemode") != 0 || tracked != 0;
  commit_ = git_oid_tostr_s(&id);
}

std::string GitHead::read(const GitEntry& entry) const {
  if (!repository_) {
    return git_.read(entry);
  }
  git_oid id;
  check(git_oid_fromstr(&id, entry.id.c_str()), unreadable);
  const auto blob = make(unreadable, git_blob_free, git_blob_lookup, repository_.get(), &id);
  return {static_cast<const char*>(git_blob_rawcontent(blob.get())), git_blob_rawsize(blob.get())};
}

bool GitHead::holds(const GitEntry& entry, std::string_view bytes) {
  if (const auto digest = Digest::from_hex(entry.id)) {
    Sha256 hash;
    hash.update(fmt::format("blob {}{}", bytes.size(), '\0'));
    hash.update(bytes);
    return hash.finish() == *digest;
  }
  git_oid id;
  check(git_odb_hash(&id, bytes.data(), bytes.size(), GIT_OBJECT_BLOB), "cannot hash a file");
  return entry.id == git_oid_tostr_s(&id);
}

// libgit2 knows fewer conversions than git, and cannot read attributes beside every kind of index.
GitComparison GitHead::compare_converted(const GitEntries& files) const {
  return git_.is_installed() ? git_.compare_converted(files) : compare_with_library(files);
}

GitComparison GitHead::compare_with_library(const GitEntries& files) const {
  GitComparison comparison;
  git_repository* repository = repository_.get();
  for (const auto& [path, entry] : files) {
    git_oid id;
    check(git_repository_hashfile(&id, repository, path.c_str(), GIT_OBJECT_BLOB, nullptr),
          unreadable);
    if (entry.id == git_oid_tostr_s(&id)) {
      continue;
    }
    if (has_attribute(repository, path, "filter") ||
        has_attribute(repository, path, "working-tree-encoding")) {
      comparison.doubt = fmt::format("only git can convert {}, and git is not on PATH", path);
    } else {
      comparison.differing.insert(path);
    }
  }
  return comparison;
}

}  // namespace kbuild
