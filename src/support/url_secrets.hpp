#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace kbuild {

enum class Suspicion : std::uint8_t {
  // A password, a user name that may be a token, and a query that names a token or a signature.
  // An SSH user is none, and neither is a placeholder such as ${TOKEN} or <token>.
  likely,
  // Also every other query, and what a mistyped URL may hold. Hiding too much harms no message.
  possible,
};

struct TextSpan {
  std::size_t start = 0;
  std::size_t size = 0;
};

// The secrets of all URLs in any text, in order.
std::vector<TextSpan> find_url_secrets(std::string_view text, Suspicion suspicion);

// With asterisks for those secrets. Above a line of carets, each keeps its width.
std::string without_secrets(std::string_view text, Suspicion suspicion = Suspicion::likely);

// Without the likely ones, for a file that is published and whose URLs must stay well formed.
std::string without_passwords(std::string text);

// The URL without a user name and password, as it may be recorded.
std::string without_credentials(const std::string& url);

// A query can hold a token or a signature.
std::string without_credentials_or_query(const std::string& url);

}  // namespace kbuild
