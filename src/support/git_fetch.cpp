#include "support/git_fetch.hpp"

#include <array>

#include "support/download.hpp"
#include "support/git.hpp"
#include "support/libgit2.hpp"

namespace kbuild {
namespace {

using libgit2::check;
using libgit2::make;
using libgit2::Owned;

// libgit2 reads git's configuration files, but not the variables that override them.
void add_configuration_from_variables(git_repository* repository, const Environment& environment) {
  const std::string what = "cannot read git's configuration";
  const auto config = make(what, git_config_free, git_repository_config, repository);
  if (const auto file = variable(environment, "GIT_CONFIG_GLOBAL")) {
    check(git_config_add_file_ondisk(config.get(), file->c_str(), GIT_CONFIG_LEVEL_GLOBAL,
                                     repository, 1),
          what);
  }
  const auto count = parse_unsigned(variable(environment, "GIT_CONFIG_COUNT").value_or("0"));
  for (std::uint64_t i = 0; i < count.value_or(0); ++i) {
    const auto key = variable(environment, fmt::format("GIT_CONFIG_KEY_{}", i));
    const auto value = variable(environment, fmt::format("GIT_CONFIG_VALUE_{}", i));
    if (key && value && (key->starts_with("url.") || key->starts_with("http."))) {
      check(git_config_set_multivar(config.get(), key->c_str(), "^$", value->c_str()), what);
    }
  }
}

int on_transfer(const git_indexer_progress* progress, void* data) {
  const auto& request = **static_cast<const GitRequest**>(data);
  request.on_progress(progress->received_bytes);
  return request.stop.stop_requested() ? -1 : 0;
}

bool try_fetch(git_remote* remote, const GitRequest& request, std::string refspec, int depth) {
  const GitRequest* payload = &request;
  git_fetch_options options;
  git_fetch_options_init(&options, GIT_FETCH_OPTIONS_VERSION);
  options.depth = depth;
  options.download_tags = GIT_REMOTE_DOWNLOAD_TAGS_NONE;
  options.proxy_opts.type = GIT_PROXY_AUTO;
  options.callbacks.transfer_progress = on_transfer;
  options.callbacks.payload = static_cast<void*>(&payload);
  std::array refspecs{refspec.data()};
  const git_strarray list{.strings = refspecs.data(), .count = refspecs.size()};
  const int status = git_remote_fetch(remote, &list, &options, nullptr);
  throw_if_stopped(request.stop);
  return status == 0;
}

// The repository that holds the commit: a local one as it is, else a new one in scratch space.
Owned<git_repository> obtain(const GitRequest& request, const git_oid& id) {
  const std::string what = fmt::format("cannot fetch {}", without_credentials(request.url));
  auto repository =
      make(what, git_repository_free, git_repository_init, request.scratch.c_str(), 1U);
  add_configuration_from_variables(repository.get(), request.environment);
  const auto remote = make(what, git_remote_free, git_remote_create_anonymous, repository.get(),
                           request.url.c_str());
  const std::string url = git_remote_url(remote.get());
  if (url.starts_with('/') || url.starts_with("file://")) {
    const std::string path = url.substr(url.starts_with('/') ? 0 : std::string("file://").size());
    // The rewrite may keep or drop the ".git" that the folder's name lacks or has.
    for (const std::string& folder :
         {path, path + ".git", fs::path(path).replace_extension().string()}) {
      if (fs::is_directory(folder)) {
        return make(what, git_repository_free, git_repository_open, folder.c_str());
      }
    }
  }
  if (const auto bundle = certificate_bundle(request.environment, "GIT_SSL_CAINFO")) {
    git_libgit2_opts(GIT_OPT_SET_SSL_CERT_LOCATIONS, bundle->c_str(), nullptr);
  }
  const auto database = make(what, git_odb_free, git_repository_odb, repository.get());
  // Not every server hands out a commit by its id.
  if ((!try_fetch(remote.get(), request, request.commit, 1) ||
       git_odb_exists(database.get(), &id) == 0) &&
      !try_fetch(remote.get(), request, "+refs/*:refs/fetched/*", 0)) {
    throw Error(fmt::format("{}: {}", what, git_error_last()->message),
                {.hint = "git's url.<base>.insteadOf setting can redirect it to a mirror or a "
                         "local clone"});
  }
  return repository;
}

void write_tree(git_repository* repository, const git_oid* id, const fs::path& prefix,
                const fs::path& folder, const MemberFilter& filter,
                std::map<fs::path, std::string>& links, UnpackedSize& size) {
  const std::string what = "cannot read the commit's files";
  const auto tree = make(what, git_tree_free, git_tree_lookup, repository, id);
  for (std::size_t i = 0; i < git_tree_entrycount(tree.get()); ++i) {
    const git_tree_entry* entry = git_tree_entry_byindex(tree.get(), i);
    const fs::path path = prefix / git_tree_entry_name(entry);
    if (!stays_inside(path)) {
      throw Error(fmt::format("the commit holds a path that leaves its folder: {}", path.string()));
    }
    if (git_tree_entry_type(entry) == GIT_OBJECT_TREE) {
      write_tree(repository, git_tree_entry_id(entry), path, folder, filter, links, size);
    }
    const auto place = git_tree_entry_type(entry) == GIT_OBJECT_BLOB ? filter(path) : std::nullopt;
    if (!place) {
      size.add_file(0);
      continue;
    }
    const auto blob =
        make(what, git_blob_free, git_blob_lookup, repository, git_tree_entry_id(entry));
    const std::string_view bytes(static_cast<const char*>(git_blob_rawcontent(blob.get())),
                                 git_blob_rawsize(blob.get()));
    size.add_file(bytes.size());
    if (git_tree_entry_filemode(entry) == GIT_FILEMODE_LINK) {
      fs::create_directories((folder / *place).parent_path());
      links.emplace(folder / *place, bytes);
    } else {
      write_file(folder / *place, bytes);
    }
  }
}

}  // namespace

void export_commit(const GitRequest& request, const fs::path& folder, const MemberFilter& filter) {
  const GitLibrary library;
  git_oid id;
  check(git_oid_fromstr(&id, request.commit.c_str()), "invalid commit id");
  const auto repository = obtain(request, id);
  const auto commit =
      make(fmt::format("{} has no commit {}", without_credentials(request.url), request.commit),
           git_commit_free, git_commit_lookup, repository.get(), &id);
  // Links come last, so that nothing is ever written through one.
  std::map<fs::path, std::string> links;
  UnpackedSize size(without_credentials(request.url));
  write_tree(repository.get(), git_commit_tree_id(commit.get()), "", folder, filter, links, size);
  for (const auto& [link, target] : links) {
    fs::create_symlink(target, link);
  }
}

}  // namespace kbuild
