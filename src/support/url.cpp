#include "support/url.hpp"

#include <fmt/format.h>

#include "support/error.hpp"

namespace kbuild {

void Url::follow(const std::string& reference) {
  if (curl_url_set(url_.get(), CURLUPART_URL, reference.c_str(), 0) != CURLUE_OK) {
    throw Error(
        fmt::format("'{}' is not a URL", reference),
        {.hint = reference.contains('@') ? "percent-encode a password: write '/' as %2F" : ""});
  }
}

std::string Url::part(CURLUPart which, unsigned int flags) const {
  char* text = nullptr;
  curl_url_get(url_.get(), which, &text, flags);
  const std::unique_ptr<char, decltype(&curl_free)> owned(text, curl_free);
  return owned ? owned.get() : "";
}

}  // namespace kbuild
