#include "spec/capability.hpp"

#include "support/text.hpp"

namespace kbuild {

std::string as_capability(const std::string& typed) {
  // Toolkits start at 5.0, so "12" can only be 12.0, and "80" only 8.0.
  if (const auto major = match(typed, R"(([5-9]|1[0-9])([afAF+].*)?)")) {
    return (*major)[0] + ".0" + (*major)[1];
  }
  if (const auto compact = match(typed, R"(([5-9]|1[0-9])([0-9]([afAF+].*)?))")) {
    return (*compact)[0] + "." + (*compact)[1];
  }
  return typed;
}

}  // namespace kbuild
