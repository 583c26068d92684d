#include "context.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "support/redactor.hpp"
#include "support/url_secrets.hpp"

namespace kbuild {

void Context::print(const Json& value, const std::string& text) const {
  // Programs read a result, so a path must stay whole even if some password equals a part of it.
  const auto redact = [](const std::string& part) { return without_secrets(part); };
  fmt::print("{}", json ? to_text(with_strings(value, redact)) : redact(text));
}

std::vector<fs::path> helper_candidates(const Environment& environment, std::string_view name) {
  std::vector<fs::path> programs;
  const fs::path prefix = fs::read_symlink("/proc/self/exe").parent_path().parent_path();
  if (const fs::path bundled = prefix / "libexec/kbuild" / name; fs::exists(bundled)) {
    programs.push_back(bundled);
  }
  if (const auto found = find_on_path(environment, name)) {
    programs.push_back(*found);
  }
  return programs;
}

}  // namespace kbuild
