#include "support/redactor.hpp"

#include <algorithm>

#include "support/url_secrets.hpp"

namespace kbuild {
namespace {

// libcurl and git quote a proxy that they cannot read. That may lack a scheme, and be cut within a
// password.
std::string without_quoted_proxies(std::string text, std::string_view lead) {
  for (std::size_t at = text.find(lead); at != std::string::npos; at = text.find(lead, at + 1)) {
    const std::string_view line = std::string_view(text).substr(at, text.find('\n', at) - at);
    if (const std::size_t quote = line.find('\''); quote != std::string_view::npos) {
      const std::string_view quoted = line.substr(quote + 1);
      const std::size_t end = quoted.rfind(quoted.contains("': ") ? "': " : "', ");
      text.replace(at + quote + 1, std::min(end, quoted.size()), "***");
    }
  }
  return text;
}

}  // namespace

Redactor::Redactor(const Environment& environment, const Strings& arguments) {
  for (const auto& [name, value] : environment) {
    const std::string lower = to_lower(name);
    if (match(lower, "(.*_)?(token|password|secret|(secret|access|api)_key)")) {
      learn(trim(value));
    }
    learn_from_urls(lower.ends_with("_proxy") && !value.contains("://") ? "http://" + value
                                                                        : value);
  }
  for (const std::string& argument : arguments) {
    learn_from_urls(argument);
  }
  std::ranges::sort(known_, std::greater(), &std::string::size);
}

void Redactor::learn(std::string_view secret) {
  // A shorter one would be found within ordinary words.
  constexpr std::size_t shortest = 8;
  if (secret.size() >= shortest) {
    append_missing(known_, {to_lower(secret)});
  }
}

void Redactor::learn_from_urls(std::string_view text) {
  for (const auto [start, size] : find_url_secrets(text, Suspicion::likely)) {
    const std::string_view secret = text.substr(start, size);
    learn(secret.substr(secret.find(':') + 1));
  }
}

std::string Redactor::operator()(std::string_view message) const {
  std::string text = without_secrets(message, Suspicion::possible);
  for (const char* lead : {"Unsupported proxy ", "Invalid proxy URL "}) {
    text = without_quoted_proxies(std::move(text), lead);
  }
  std::string lower = known_.empty() ? "" : to_lower(text);
  for (const std::string& secret : known_) {
    for (std::size_t at = lower.find(secret); at != std::string::npos;
         at = lower.find(secret, at + 1)) {
      text.replace(at, secret.size(), "***");
      lower.replace(at, secret.size(), "***");
    }
  }
  return text;
}

Json with_strings(Json value, const std::function<std::string(const std::string&)>& change) {
  if (value.is_string()) {
    return change(value.get_ref<const std::string&>());
  }
  if (value.is_structured()) {
    for (Json& child : value) {
      child = with_strings(std::move(child), change);
    }
  }
  return value;
}

}  // namespace kbuild
