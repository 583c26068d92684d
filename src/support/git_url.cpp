#include "support/git_url.hpp"

#include <algorithm>

#include "support/text.hpp"

namespace kbuild {
namespace {

// git's short form for SSH: the user, the host and the path. In user:password@host, git would take
// the password for a path.
std::optional<Strings> short_form(const std::string& url) {
  return url.contains("://") || match(url, "[^@]*:[^/]*@.*")
             ? std::nullopt
             : match(url, "([A-Za-z0-9_][-A-Za-z0-9_.]*@)?([A-Za-z0-9][-A-Za-z0-9_.]*):([^-:].*)");
}

}  // namespace

bool is_git_url(const std::string& url) {
  return std::ranges::none_of(url, [](unsigned char letter) { return letter <= ' '; }) &&
         (match(url, "(https?|git|ssh)://[^-/].*") || short_form(url));
}

std::optional<std::string> submodule_url(const std::string& parent, const std::string& url) {
  std::string whole = url;
  if (url.starts_with("./") || url.starts_with("../")) {
    const auto parts = match(parent, parent.contains("://") ? "([a-z]+://[^/]*/?)(.*)"  //
                                                            : "([^:]*:/?)(.*)");
    Strings path = split(parts.value()[1], "/");
    for (const std::string& step : split(url, "/")) {
      if (step == ".." && path.empty()) {
        return std::nullopt;
      }
      if (step == "..") {
        path.pop_back();
      } else if (step != ".") {
        path.push_back(step);
      }
    }
    const std::string& host = parts->front();
    whole = host + (host.ends_with('/') || host.ends_with(':') ? "" : "/") + join(path, "/");
  }
  return is_git_url(whole) ? std::optional(whole) : std::nullopt;
}

std::string public_url(const std::string& url) {
  if (const auto parts = short_form(url)) {
    const std::string& path = (*parts)[2];
    return "ssh://" + (*parts)[1] + (path.starts_with('/') ? "" : "/") + path;
  }
  return without_credentials_or_query(url);
}

}  // namespace kbuild
