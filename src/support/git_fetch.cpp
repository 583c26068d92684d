#include "support/git_fetch.hpp"

#include "support/git.hpp"
#include "support/git_commit.hpp"
#include "support/git_transport.hpp"
#include "support/git_url.hpp"
#include "support/libgit2.hpp"
#include "support/log_pace.hpp"
#include "support/outage.hpp"

namespace kbuild {
namespace {

using enum GitAnswer::Kind;

// Read in place, it may belong to another user, and needs no server's consent for any commit.
std::optional<fs::path> local_repository(const std::string& url) {
  if (!url.starts_with('/') && !url.starts_with("file://")) {
    return std::nullopt;
  }
  const std::string path = url.substr(url.starts_with('/') ? 0 : std::string("file://").size());
  // The rewrite may keep or drop the ".git" that the folder's name lacks or has.
  for (const std::string& folder :
       {path, path + ".git", fs::path(path).replace_extension().string()}) {
    if (git_repository_open(nullptr, folder.c_str()) == 0) {
      return folder;
    }
  }
  return std::nullopt;
}

GitAnswer fetch_patiently(const GitRequest& request, GitTransport& transport,
                          const Strings& refspecs, int depth) {
  const auto patience = download_patience(request.environment);
  LogPace pace;
  for (Outage outage;;) {
    GitAnswer answer = transport.fetch(refspecs, depth);
    const auto wait = answer.kind == may_pass ? outage.next_wait(patience, std::chrono::seconds(1))
                                              : std::nullopt;
    if (!wait) {
      return answer;
    }
    if (pace.take_turn()) {
      request.reporter.notice(waiting_notice(public_url(request.url) + " is down or busy", *wait));
    }
    pause_for(*wait, request.stop);
  }
}

// Takes the branches and tags, ever deeper, until one has the commit in its history.
GitAnswer search_history(const GitRequest& request, GitTransport& transport) {
  constexpr int growth = 8;
  constexpr int deepest = 1 << 24;
  const Strings refspecs{"+refs/heads/*:refs/fetched/heads/*", "+refs/tags/*:refs/fetched/tags/*"};
  for (int depth = 1;; depth *= growth) {
    GitAnswer answer = fetch_patiently(request, transport, refspecs, depth);
    if (answer.kind != done || GitCommit::is_in(request.scratch, request.commit) ||
        read_file_or_empty(request.scratch / "shallow").empty() || depth == deepest) {
      return answer;
    }
  }
}

void fetch_into_scratch(const GitRequest& request, GitTransport& transport) {
  GitAnswer answer = fetch_patiently(request, transport, {request.commit}, 1);
  if (answer.kind == only_whole) {
    answer = fetch_patiently(request, transport, {request.commit}, 0);
  }
  if (answer.kind == only_names) {
    answer = search_history(request, transport);
  }
  if (answer.kind != done && answer.kind != no_such_commit) {
    throw Error("cannot fetch " + public_url(request.url),
                {.detail = answer.said,
                 .hint = answer.hint.empty() ? "git's url.<base>.insteadOf setting can redirect it "
                                               "to a mirror or a local clone"
                                             : answer.hint});
  }
}

}  // namespace

fs::path fetch_commit(const GitRequest& request) {
  const GitLibrary library;
  // Its settings may come to hold a password.
  fs::create_directories(request.scratch);
  fs::permissions(request.scratch, fs::perms::owner_all);
  libgit2::make("cannot create a repository", git_repository_free, git_repository_init,
                request.scratch.c_str(), 1U);
  const auto program = find_on_path(request.environment, "git");
  const auto transport = program ? users_git(*program, request) : built_in_git(request);
  const auto local = local_repository(transport->url());
  if (!local) {
    fetch_into_scratch(request, *transport);
  }
  fs::path repository = local.value_or(request.scratch);
  if (!GitCommit::is_in(repository, request.commit)) {
    throw Error(fmt::format("{} has no commit {}", public_url(request.url), request.commit),
                {.hint = local ? "git's settings redirect it to " + local->string()
                               : "check the id, and that the commit was pushed"});
  }
  return repository;
}

}  // namespace kbuild
