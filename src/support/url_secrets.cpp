#include "support/url_secrets.hpp"

#include <algorithm>
#include <cctype>
#include <ranges>

#include "support/text.hpp"

// No URL parser serves here: users paste passwords with '/', '@' or '#' in them, and a message
// quotes just the URLs that are malformed.
namespace kbuild {
namespace {

constexpr std::size_t none = std::string_view::npos;
constexpr std::string_view blanks = " \t\r\n";

bool is_in_name(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '-' || letter == '.';
}

std::string_view before_any(std::string_view text, std::string_view ends) {
  return text.substr(0, text.find_first_of(ends));
}

// Whether a host follows, and not the rest of a password or a revision such as "v1.0".
bool starts_with_host(std::string_view text) {
  constexpr std::size_t longest = 270;
  return match(text.substr(0, longest),
               R"((([-A-Za-z0-9]+\.)+[A-Za-z]{2,}|localhost|([0-9]{1,3}\.){3}[0-9]{1,3}|)"
               R"(\[[0-9A-Fa-f:.]+\]|[-A-Za-z0-9]+:[0-9]{2,5})([^-A-Za-z0-9_@].*)?)")
      .has_value();
}

std::size_t last_at_before_host(std::string_view text) {
  std::size_t found = none;
  for (std::size_t at = text.find('@'); at != none; at = text.find('@', at + 1)) {
    found = starts_with_host(text.substr(at + 1)) ? at : found;
  }
  return found;
}

// Where the user and the password end in `line`, which starts after "://".
std::size_t end_of_credentials(std::string_view line, Suspicion suspicion) {
  // In a list without spaces, the next text may be an e-mail address.
  const std::string_view word =
      before_any(line.substr(0, std::min(line.find("\","), line.find("',"))), blanks);
  const std::string_view head = before_any(word, "/?#");
  const std::size_t colon = head.find(':');
  const std::size_t at = head.rfind('@');
  // A file's URL has no host, and an image's may end in a digest. In a table or in prose, an e-mail
  // address may follow a host at once.
  if (head.empty() || match(head, "[^@]*@sha256:[0-9a-f]{64}[^@]*") ||
      match(head, R"([-a-z0-9]+(\.[-a-z0-9]+)+[^-!$%&*+.0-9:=@A-Z_a-z~][^:]*)")) {
    return none;
  }
  // A host and its port, after which a quotation or a list may go on.
  if (match(head, R"((\[[0-9A-Fa-f:.]+\]|[^:@]*)(:[0-9]+)?([]"'<>),;].*)?)") &&
      !before_any(head, "\"'<>").contains('@')) {
    // A name without a dot may be a user before a password, or a token, that has a '/' in it.
    const bool is_doubtful = !starts_with_host(before_any(word, ":")) && !word.starts_with('[') &&
                             (colon != none || suspicion == Suspicion::possible);
    return is_doubtful ? last_at_before_host(word) : none;
  }
  if (at != none && head.find('@') < colon) {
    return at;
  }
  if (const std::size_t found = last_at_before_host(word); found != none) {
    return found;
  }
  if (const std::size_t last = word.rfind('@'); last != none || suspicion == Suspicion::likely) {
    // pip's URLs end in "@revision".
    return at != none && !word.substr(last).contains('/') ? at : last;
  }
  // The password has a space in it, or its line was cut.
  const std::size_t later = last_at_before_host(line);
  const bool is_cut = !starts_with_host(word) && match(head, "[^:{}%$<>]+:.*[a-z].*");
  return later == none && is_cut ? before_any(word, "\"'").size() : later;
}

// What a manual or a script has where the reader's own secret goes.
bool is_placeholder(std::string_view text) {
  return match(text, R"(\$[A-Z_]+|\$?\{[-A-Za-z0-9_.:{}]+\}|<[-A-Za-z0-9_]+>?|)"
                     R"((YOUR|your)[-_][-A-Za-z_]+|\**)")
      .has_value();
}

// `address` is what follows the '@'.
bool is_secret_user(std::string_view scheme, std::string_view credentials,
                    std::string_view address) {
  if (const std::size_t colon = credentials.find(':'); colon != none) {
    // A token may stand for the user, with no password after it.
    return colon + 1 == credentials.size() || !is_placeholder(credentials.substr(colon + 1));
  }
  // Bitbucket and Azure DevOps put an account's name into each URL that they offer for cloning.
  const bool is_account = address.starts_with("bitbucket.org/") ||
                          address.starts_with("dev.azure.com/" + std::string(credentials) + "/");
  return !scheme.contains("ssh") && credentials != "git" && !is_account &&
         !is_placeholder(credentials);
}

bool is_secret_query(std::string_view address, std::string_view query) {
  // A coverage badge's token is made to be published.
  if (address.ends_with("/graph/badge.svg")) {
    return false;
  }
  return std::ranges::any_of(split(query, "&"), [](const std::string& parameter) {
    return match(to_lower(parameter),
                 "([^=]*(token|secret|password|passwd|signature|credential|apikey|accesskey)|"
                 "([^=]*[-_;])?(sig|key|auth|pass|pwd|jwt))=[^$*].*|.*://[^/]*:[^/]*@.*") &&
           !is_placeholder(std::string_view(parameter).substr(parameter.find('=') + 1));
  });
}

struct UrlStart {
  std::size_t mark = none;  // Just past the scheme.
  std::size_t rest = none;  // Just past the slashes.
};

// A path that was made of a URL has lost a slash, and a typist may drop the colon.
UrlStart next_url(std::string_view text, std::size_t from) {
  for (std::size_t at = text.find_first_of(":/", from); at != none;
       at = text.find_first_of(":/", at + 1)) {
    const std::string_view before = text.substr(0, at);
    const std::string_view mark = text.substr(at, 3);
    if (mark == "://") {
      return {.mark = at, .rest = at + 3};
    }
    if ((before.ends_with("http") || before.ends_with("https")) &&
        (mark.starts_with(":/") || mark.starts_with("//"))) {
      return {.mark = at, .rest = at + 2};
    }
  }
  return {};
}

// Proxies are often written as user:password@host.
void find_without_scheme(std::string_view text, TextSpan part, std::vector<TextSpan>& found) {
  const std::string_view searched = text.substr(part.start, part.size);
  for (std::size_t at = searched.find('@'); at != none; at = searched.find('@', at + 1)) {
    const std::size_t start = searched.find_last_of(" \t\r\n\"'`", at) + 1;
    const std::string_view word = before_any(searched.substr(start), " \t\r\n\"'`");
    const std::size_t colon = word.find(':');
    const std::size_t end = last_at_before_host(word);
    // A slice before a product of matrices is none, nor is a list of paths with /home/me@corp.org.
    if (end != none && colon < end && word[colon + 1] != '/' &&
        !match(word.substr(0, colon), R"(.*mailto|.*\[[^]]*)")) {
      found.push_back({.start = part.start + start + colon + 1, .size = end - colon - 1});
    }
    at = start + word.size() - 1;
  }
}

// Gives where the URL's secrets end, or where its host starts.
std::size_t find_in_url(std::string_view text, UrlStart url, Suspicion suspicion,
                        std::vector<TextSpan>& found) {
  std::size_t scheme = url.mark;
  while (scheme > 0 && is_in_name(text[scheme - 1])) {
    --scheme;
  }
  const std::string_view line =
      before_any(text.substr(url.rest, next_url(text, url.rest).mark - url.rest), "\r\n");
  std::size_t host = 0;
  if (const std::size_t end = end_of_credentials(line, suspicion); end != none) {
    const std::string_view credentials = line.substr(0, end);
    // A password may look like a placeholder.
    if (is_secret_user(text.substr(scheme, url.mark - scheme), credentials,
                       line.substr(std::min(end + 1, line.size()))) ||
        (suspicion == Suspicion::possible && credentials.contains(':'))) {
      found.push_back({.start = url.rest, .size = end});
    }
    host = end;
  }
  const std::string_view address = before_any(line.substr(host), " \t\"'?");
  const std::size_t end = url.rest + host + address.size();
  if (!text.substr(end).starts_with('?')) {
    return end;
  }
  std::string_view query = before_any(text.substr(end + 1), " \t\r\n\"'#");
  // What closes a quotation or a clause is no part of the URL.
  query = query.substr(0, query.find_last_not_of("`:;,.)>\\") + 1);
  if (!query.empty() && (suspicion == Suspicion::possible || is_secret_query(address, query))) {
    found.push_back({.start = end + 1, .size = query.size()});
  }
  return end + 1 + query.size();
}

bool is_above_carets(std::string_view rest) {
  const std::size_t end = rest.find('\n');
  const std::string_view next = end == none ? "" : before_any(rest.substr(end + 1), "\n");
  return next.contains('^') && next.find_first_not_of(" \t\r|^~") == none;
}

}  // namespace

std::vector<TextSpan> find_url_secrets(std::string_view text, Suspicion suspicion) {
  std::vector<TextSpan> found;
  for (std::size_t at = 0; at < text.size();) {
    const UrlStart url = next_url(text, at);
    if (suspicion == Suspicion::possible) {
      find_without_scheme(text, {.start = at, .size = url.mark - at}, found);
    }
    at = url.mark == none ? none : find_in_url(text, url, suspicion, found);
  }
  return found;
}

std::string without_secrets(std::string_view text, Suspicion suspicion) {
  std::string shown;
  std::size_t copied = 0;
  for (const auto [start, size] : find_url_secrets(text, suspicion)) {
    shown += text.substr(copied, start - copied);
    const auto width = size - static_cast<std::size_t>(std::ranges::count_if(
                                  text.substr(start, size), is_utf8_continuation));
    shown.append(is_above_carets(text.substr(start)) ? width : 3, '*');
    copied = start + size;
  }
  return shown.append(text.substr(copied));
}

std::string without_passwords(std::string text) {
  const std::vector<TextSpan> found = find_url_secrets(text, Suspicion::likely);
  for (const auto [start, size] : found | std::views::reverse) {
    const std::string_view before = std::string_view(text).substr(0, start);
    const std::string_view secret = std::string_view(text).substr(start, size);
    if (before.ends_with('?')) {
      text.erase(start - 1, size + 1);
    } else if (before.ends_with("ssh://")) {
      text.replace(start, size, std::string(before_any(secret, ":")));
    } else {
      text.erase(start, size + 1);
    }
  }
  return text;
}

std::string without_credentials(const std::string& url) {
  const std::size_t mark = url.find("://");
  if (mark == none) {
    return url;
  }
  const std::size_t rest = mark + 3;
  const std::size_t end = end_of_credentials(std::string_view(url).substr(rest), Suspicion::likely);
  return end == none ? url : url.substr(0, rest) + url.substr(rest + end + 1);
}

std::string without_credentials_or_query(const std::string& url) {
  const std::string rest = without_credentials(url);
  return rest.substr(0, rest.find('?'));
}

}  // namespace kbuild
