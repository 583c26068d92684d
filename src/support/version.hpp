#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace kbuild {

// Dotted integers. Trailing zeros carry no meaning: 13.0 equals 13.
class Version {
 public:
  Version(std::uint64_t major, std::uint64_t minor);
  static std::optional<Version> parse(std::string_view text);

  std::uint64_t major() const { return part(0); }
  std::uint64_t minor() const { return part(1); }
  Version series() const { return {major(), minor()}; }
  std::string text() const;     // "13.0"
  std::string compact() const;  // "130", as in variant names

  auto operator<=>(const Version&) const = default;

 private:
  explicit Version(std::vector<std::uint64_t> parts);
  std::uint64_t part(std::size_t index) const { return index < parts_.size() ? parts_[index] : 0; }

  std::vector<std::uint64_t> parts_;
};

// Inclusive bounds on a release series: the bound 2.9.1 admits the series 2.9.
struct VersionRange {
  std::optional<Version> min;
  std::optional<Version> max;

  bool admits(const Version& series) const;
  bool operator==(const VersionRange&) const = default;
};

}  // namespace kbuild
