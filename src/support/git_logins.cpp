#include "support/git_logins.hpp"

#include <fmt/format.h>

#include <utility>

#include "support/error.hpp"
#include "support/home_folder.hpp"
#include "support/url_secrets.hpp"

namespace kbuild {
namespace {

constexpr const char* settings_variable = "GIT_CONFIG_PARAMETERS";

// As `git -c` does, but not in the arguments, which other users can read.
void override_setting(Environment& environment, const std::string& key, const std::string& value) {
  std::string& settings = environment[settings_variable];
  settings += fmt::format("{}'{}'", settings.empty() ? "" : " ",
                          replace_all(key + "=" + value, "'", R"('\'')"));
}

// Each entry is a key, a line break and a value.
Strings list_settings(const GitLogins::RunGit& git, const char* keys) {
  return split(git({"config", "-z", "--get-regexp", keys}).output, std::string_view("\0", 1));
}

// Whether the host of a rewritten URL is the user's choice. It is still the project's after a rule
// that changes only the scheme, or whose host is only the start of this one.
bool rewrite_names_host(const std::string& url, const GitLogins::RunGit& git) {
  bool has_password = false;
  for (const std::string& entry : list_settings(git, R"(^url\..*\.insteadof$)")) {
    const auto base = match(entry, "url\\.([^\n]*)\\.insteadof\n.*");
    if (!base || !url.starts_with(base->front())) {
      continue;
    }
    const std::string with_next_letter = url.substr(0, base->front().size() + 1);
    if (match(with_next_letter, "https?://[^/]+(/.*|:)")) {
      return true;
    }
    has_password |= base->front().contains('@');
  }
  if (has_password) {
    throw Error(fmt::format("git's insteadOf setting would send your password to {}",
                            without_credentials_or_query(url)),
                {.hint = "name the whole host in url.<base>.insteadOf, with a '/' after it"});
  }
  return false;
}

// Those that the user set for a URL stay. So do git's own two, which keep each password with its
// protocol and host. An empty one forgets those before it. Says whether any was withheld.
bool keep_named_helpers(const Strings& helpers, bool is_plain, Environment& environment) {
  override_setting(environment, "credential.helper", "");
  bool has_withheld = false;
  for (const std::string& entry : helpers) {
    const auto setting = match(entry, "(credential\\.[^\n=]*helper)\n(.*)");
    if (setting && (match(setting->back(), "((store|cache)( .*)?)?") ||
                    (is_plain ? setting->front().starts_with("credential.http://")
                              : setting->front() != "credential.helper"))) {
      override_setting(environment, setting->front(), setting->back());
    } else {
      has_withheld = true;
    }
  }
  return has_withheld;
}

bool has_user_for(const std::string& url, const GitLogins::RunGit& git) {
  // A name that is set for the URL comes before this empty one.
  const ProcessResult name = git({"-c", "credential.username=", "config", "--get-urlmatch",
                                  "credential.username", without_credentials_or_query(url)});
  return name.succeeded() && !trim(name.output).empty();
}

// git has no setting for .netrc, and its libcurl may know no variable for it but HOME.
void replace_netrc(const fs::path& netrc, const fs::path& home, Environment& environment) {
  link_all_but(".netrc", home_folder(environment), home);
  fs::create_symlink(netrc, home / ".netrc");
  environment["HOME"] = home;
  environment["NETRC"] = netrc;
}

}  // namespace

GitLogins::GitLogins(const std::string& url, const std::string& original, const fs::path& home,
                     Environment& environment, RunGit git)
    : environment_(environment),
      git_(std::move(git)),
      advice_(
          "kbuild asks for no password; give git one for this host by a credential helper or "
          "~/.netrc, or by http.<url>.extraHeader. GIT_ASKPASS, and a helper that answers for "
          "every host, need credential.https://HOST.username") {
  const bool is_plain = url.starts_with("http://");
  if (!is_plain && !url.starts_with("https://")) {
    return;
  }
  // git passes over this if the user has set a header for the URL.
  override_setting(environment, "http.extraHeader", "");
  if (!is_plain) {
    // A redirect could lead there.
    override_setting(environment, "protocol.http.allow", "never");
  }
  const bool is_named =
      (url != original && rewrite_names_host(url, git_)) || (!is_plain && has_user_for(url, git_));
  if (match(url, "[a-z]+://[^/@]*:[^/]+@.*")) {
    // A helper would store this password, or erase the user's own if the server refuses this one.
    keep_named_helpers({}, is_plain, environment);
  } else if (!is_named) {
    const std::string with_all = environment[settings_variable];
    if (keep_named_helpers(list_settings(git_, R"(^credential\..*helper$)"), is_plain,
                           environment) &&
        !is_plain) {
      settings_with_all_helpers_ = with_all;
    }
  }
  if (!is_named) {
    environment["GIT_ASKPASS"] = "";
  }
  const bool is_exposed = is_plain && !is_named;
  if (is_exposed) {
    advice_ =
        "a project cannot have your password sent over plain HTTP; use https, or allow it for "
        "this server with git's credential.http://HOST.helper or url.<base>.insteadOf";
  }
  const Netrc netrc(environment);
  if (netrc.has_default() || (is_exposed && !netrc.machines().empty())) {
    netrc_.emplace(is_exposed ? std::vector<Netrc::Machine>() : netrc.machines());
    replace_netrc(netrc_->path(), home, environment);
  }
}

bool GitLogins::admit_more_helpers() {
  const std::optional<std::string> with_all = std::exchange(settings_with_all_helpers_, {});
  if (!with_all) {
    return false;
  }
  std::string with_few = std::exchange(environment_[settings_variable], *with_all);
  // A helper that has a password for a host which cannot exist has one for every host. The
  // question must come on standard input, and only an alias can put it there.
  if (git_({"-c", "credential.interactive=never", "-c",
            "alias.ask=!echo url=https://kbuild@kbuild.invalid/x | git credential fill", "ask"})
          .succeeded()) {
    environment_[settings_variable] = std::move(with_few);
    return false;
  }
  return true;
}

}  // namespace kbuild
