#include "spec/secrets.hpp"

#include <fmt/format.h>

#include "support/url_secrets.hpp"

namespace kbuild {

void reject_secrets(const Node& node) {
  if (!find_url_secrets(node.scalar, Suspicion::likely).empty() &&
      !match(node.path, R"(dependency\.[^.]+\.(git|url))")) {
    node.reject(
        fmt::format("{} holds a password or a token, which a release would publish", node.path),
        "write the URL without a user, a password or a signed query");
  }
  for (const Node& child : node.children) {
    reject_secrets(child);
  }
}

}  // namespace kbuild
