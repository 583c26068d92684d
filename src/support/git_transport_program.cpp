#include <algorithm>
#include <array>
#include <chrono>

#include "support/git_logins.hpp"
#include "support/git_transport.hpp"
#include "support/git_url.hpp"
#include "support/libgit2.hpp"
#include "support/redactor.hpp"

namespace kbuild {
namespace {

using libgit2::check;
using libgit2::make;

// A hook's variables are meant for another repository, and a trace would print credentials.
Environment environment_for_git(Environment environment) {
  constexpr std::array dropped{"GIT_ALTERNATE_OBJECT_DIRECTORIES",
                               "GIT_COMMON_DIR",
                               "GIT_CONFIG",
                               "GIT_CURL_VERBOSE",
                               "GIT_DIR",
                               "GIT_GRAFT_FILE",
                               "GIT_INDEX_FILE",
                               "GIT_NAMESPACE",
                               "GIT_OBJECT_DIRECTORY",
                               "GIT_QUARANTINE_PATH",
                               "GIT_SHALLOW_FILE",
                               "GIT_WORK_TREE"};
  std::erase_if(environment, [&](const auto& entry) {
    return contains(dropped, entry.first) || entry.first.starts_with("GIT_TRACE");
  });
  environment["GIT_TERMINAL_PROMPT"] = "0";
  environment["LC_ALL"] = "C";  // Its messages are read below.
  // Left alone, git waits for ever for a server that has stalled.
  environment.emplace("GIT_HTTP_LOW_SPEED_LIMIT", "1");
  environment.emplace("GIT_HTTP_LOW_SPEED_TIME", "300");
  return environment;
}

bool wants_login(std::string_view said) {
  return said.contains("terminal prompts disabled") || said.contains("Authentication failed") ||
         said.contains("error: 403");
}

// git's exit status is the same for every failure.
GitAnswer judge(std::string said, const std::string& login_advice) {
  using enum GitAnswer::Kind;
  const auto says = [&](const Strings& phrases) {
    return std::ranges::any_of(phrases, [&](const auto& phrase) { return said.contains(phrase); });
  };
  GitAnswer answer{.kind = failed};
  if (says({"unadvertised object", " not valid\n"})) {
    answer.kind = only_names;
  } else if (says({"does not support shallow"})) {
    answer.kind = only_whole;
  } else if (says({"not our ref", "Cannot obtain needed object"})) {
    answer.kind = no_such_commit;
  } else if (says({"Port number", "bad/illegal format"})) {
    answer.hint = "if the URL has a password, percent-encode it: write '/' as %2F";
  } else if (says({"Host key verification failed"})) {
    answer.hint = "connect once with ssh, to check the host's key and record it";
  } else if (says({"Permission denied ("})) {
    answer.hint = "kbuild asks for no passphrase; add a key that the server knows to ssh-agent";
  } else if (wants_login(said)) {
    answer.hint = login_advice;
  } else if (says({"error: 408", "error: 429", "error: 500", "error: 502", "error: 503",
                   "error: 504", "Connection refused", "Connection reset", "timed out", "early EOF",
                   "Operation too slow"})) {
    answer.kind = may_pass;
  }
  answer.said = std::move(said);
  return answer;
}

class UsersGit : public GitTransport {
 public:
  UsersGit(fs::path program, const GitRequest& request)
      : program_(std::move(program)),
        request_(request),
        environment_(environment_for_git(request.environment)) {
    // As a remote, so that settings which are included for a remote's URL apply.
    const std::string what = "cannot configure git";
    const auto config =
        make(what, git_config_free, git_config_open_ondisk, (request.scratch / "config").c_str());
    check(git_config_set_string(config.get(), "remote.origin.url", request.url.c_str()), what);
    const ProcessResult rewritten = run({"ls-remote", "--get-url", "origin"});
    const Strings lines = split(rewritten.output, "\n");
    url_ = rewritten.succeeded() && !lines.empty() ? lines.back() : request.url;
    // Not every git knows the variable that kbuild's other downloads honour.
    const auto bundle = variable(environment_, "SSL_CERT_FILE");
    if (bundle && url_.starts_with("https://") &&
        !run({"config", "--get-urlmatch", "http.sslCAInfo", public_url(url_)}).succeeded()) {
      environment_.emplace("GIT_SSL_CAINFO", *bundle);
    }
    logins_.emplace(url_, request.url, request.scratch / "home", environment_,
                    [this](const Strings& arguments) { return run(arguments); });
  }

  std::string url() const override { return url_; }

  GitAnswer fetch(const Strings& refspecs, int depth) override {
    Strings arguments{"fetch", "--quiet", "--no-tags", "--no-recurse-submodules"};
    if (depth > 0) {
      arguments.push_back(fmt::format("--depth={}", depth));
    }
    arguments.emplace_back("origin");
    append(arguments, refspecs);
    auto next_look = std::chrono::steady_clock::now();
    const auto look = [&](pid_t /*git*/) {
      if (std::chrono::steady_clock::now() >= next_look) {
        next_look = std::chrono::steady_clock::now() + std::chrono::milliseconds(250);
        request_.on_progress(received());
      }
    };
    ProcessResult result = run(arguments, look);
    if (!result.succeeded() && wants_login(result.output) && logins_->admit_more_helpers()) {
      result = run(arguments, look);
    }
    // Only here is the password known that a rewrite put in, and git may quote it as a port.
    return result.succeeded() ? GitAnswer{}
                              : judge(Redactor({}, {url_})(result.output), logins_->advice());
  }

 private:
  ProcessResult run(const Strings& arguments, const ProcessTick& on_tick = {}) const {
    // Not in the project, where a helper that is a script might import the project's files.
    Strings argv{program_, "-C", request_.scratch, "--git-dir=."};
    for (const char* setting : {"core.hooksPath=/dev/null", "fetch.unpackLimit=1", "gc.auto=0",
                                "maintenance.auto=false"}) {
      append(argv, {"-c", setting});
    }
    append(argv, arguments);
    return run_process({.argv = argv, .environment = environment_}, request_.stop, on_tick);
  }

  std::uint64_t received() const {
    std::uint64_t bytes = 0;
    for (const fs::path& file : folder_entries(request_.scratch / "objects/pack")) {
      std::error_code renamed;
      const std::uint64_t size = fs::file_size(file, renamed);
      bytes += renamed ? 0 : size;
    }
    return bytes;
  }

  fs::path program_;
  const GitRequest& request_;
  Environment environment_;
  std::string url_;
  std::optional<GitLogins> logins_;
};

}  // namespace

std::unique_ptr<GitTransport> users_git(const fs::path& program, const GitRequest& request) {
  return std::make_unique<UsersGit>(program, request);
}

}  // namespace kbuild
