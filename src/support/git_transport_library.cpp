#include "support/certificates.hpp"
#include "support/git_transport.hpp"
#include "support/git_url.hpp"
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

class BuiltInGit : public GitTransport {
 public:
  explicit BuiltInGit(const GitRequest& request)
      : request_(request),
        repository_(make("cannot open a new repository", git_repository_free, git_repository_open,
                         request.scratch.c_str())) {
    add_configuration_from_variables(repository_.get(), request.environment);
    if (const auto bundle = certificate_bundle(request.environment, "GIT_SSL_CAINFO")) {
      git_libgit2_opts(GIT_OPT_SET_SSL_CERT_LOCATIONS, bundle->c_str(), nullptr);
    }
  }

  std::string url() const override { return git_remote_url(remote().get()); }

  GitAnswer fetch(const Strings& refspecs, int depth) override {
    const GitRequest* payload = &request_;
    git_fetch_options options;
    git_fetch_options_init(&options, GIT_FETCH_OPTIONS_VERSION);
    options.depth = depth;
    options.download_tags = GIT_REMOTE_DOWNLOAD_TAGS_NONE;
    options.proxy_opts.type = GIT_PROXY_AUTO;
    options.callbacks.transfer_progress = on_transfer;
    options.callbacks.payload = static_cast<void*>(&payload);
    Strings texts = refspecs;
    std::vector<char*> pointers;
    for (std::string& text : texts) {
      pointers.push_back(text.data());
    }
    const git_strarray list{.strings = pointers.data(), .count = pointers.size()};
    const auto origin = remote();
    const int status = git_remote_fetch(origin.get(), &list, &options, nullptr);
    throw_if_stopped(request_.stop);
    if (status == 0) {
      return {};
    }
    const std::string said = git_error_last()->message;
    if (said.contains("cannot fetch a specific object")) {
      return {.kind = GitAnswer::Kind::only_names, .said = said};
    }
    return {.kind = GitAnswer::Kind::failed,
            .said = said,
            .hint = "git is not on PATH, and without it kbuild has no credentials and no SSH"};
  }

 private:
  Owned<git_remote> remote() const {
    return make("cannot fetch " + public_url(request_.url), git_remote_free,
                git_remote_create_anonymous, repository_.get(), request_.url.c_str());
  }

  const GitRequest& request_;
  Owned<git_repository> repository_;
};

}  // namespace

std::unique_ptr<GitTransport> built_in_git(const GitRequest& request) {
  return std::make_unique<BuiltInGit>(request);
}

}  // namespace kbuild
