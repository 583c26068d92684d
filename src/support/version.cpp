#include "support/version.hpp"

#include <fmt/format.h>

#include <utility>

#include "support/text.hpp"

namespace kbuild {

Version::Version(std::uint64_t major, std::uint64_t minor) : Version(std::vector{major, minor}) {}

Version::Version(std::vector<std::uint64_t> parts) : parts_(std::move(parts)) {
  while (!parts_.empty() && parts_.back() == 0) {
    parts_.pop_back();
  }
}

std::optional<Version> Version::parse(std::string_view text) {
  std::vector<std::uint64_t> parts;
  for (const std::string& part : split(text, ".", Empty::keep)) {
    const auto number = parse_unsigned(part);
    if (!number) {
      return std::nullopt;
    }
    parts.push_back(*number);
  }
  return Version(std::move(parts));
}

std::string Version::text() const {
  std::string text = fmt::format("{}.{}", major(), minor());
  for (std::size_t i = 2; i < parts_.size(); ++i) {
    text += fmt::format(".{}", parts_[i]);
  }
  return text;
}

std::string Version::compact() const { return fmt::format("{}{}", major(), minor()); }

bool VersionRange::admits(const Version& series) const {
  return (!min || min->series() <= series) && (!max || series <= *max);
}

}  // namespace kbuild
