#include "support/git_logins.hpp"

#include <fmt/format.h>

namespace kbuild {
namespace {

// As `git -c` does, but not in the arguments, which other users can read.
void override_setting(Environment& environment, const std::string& key, const std::string& value) {
  std::string& settings = environment["GIT_CONFIG_PARAMETERS"];
  settings += fmt::format("{}'{}'", settings.empty() ? "" : " ",
                          replace_all(key + "=" + value, "'", R"('\'')"));
}

// Those that the user set for an http:// URL stay. So do git's own two, which keep each password
// with its protocol and host. An empty one forgets those before it.
void keep_helpers_for_plain_http(const std::string& listing, Environment& environment) {
  override_setting(environment, "credential.helper", "");
  for (const std::string& entry : split(listing, std::string_view("\0", 1))) {
    const auto setting = match(entry, "(credential\\.[^\n=]*helper)\n(.*)");
    if (setting && (setting->front().starts_with("credential.http://") ||
                    match(setting->back(), "((store|cache)( .*)?)?"))) {
      override_setting(environment, setting->front(), setting->back());
    }
  }
  environment["GIT_ASKPASS"] = "";
}

// git has no setting for .netrc, and its libcurl may know no variable for it but HOME.
void replace_netrc(const fs::path& netrc, const fs::path& home, Environment& environment) {
  fs::create_directories(home);
  for (const fs::path& entry : folder_entries(fs::absolute(home_folder(environment)))) {
    if (entry.filename() != ".netrc") {
      fs::create_symlink(entry, home / entry.filename());
    }
  }
  fs::create_symlink(netrc, home / ".netrc");
  environment["HOME"] = home;
  environment["NETRC"] = netrc;
}

}  // namespace

GitLogins::GitLogins(const std::string& url, bool is_rewritten, const std::string& helpers,
                     const fs::path& home, Environment& environment)
    : advice_(
          "kbuild asks for no password; give git one for this host by a credential helper or "
          "~/.netrc, or by http.<url>.extraHeader") {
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
  const bool is_exposed = is_plain && !is_rewritten;
  if (is_exposed) {
    keep_helpers_for_plain_http(helpers, environment);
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

}  // namespace kbuild
