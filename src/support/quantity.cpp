#include "support/quantity.hpp"

#include <fmt/format.h>

#include <array>
#include <cmath>

#include "support/error.hpp"
#include "support/text.hpp"

namespace kbuild {

std::uint64_t parse_size(std::string_view text, std::string_view option) {
  if (text == "0") {
    return 0;
  }
  const auto parts = match(to_lower(text), R"(([0-9]{1,6}(\.[0-9]{1,6})?) ?([kmgt])(i?)b?)");
  if (!parts) {
    throw UsageError(fmt::format("{} cannot be '{}'", option, text),
                     {.hint = "write a size like 500M, 16G or 1.5GiB"});
  }
  const auto power = static_cast<double>(std::string_view(" kmgt").find((*parts)[2]));
  return static_cast<std::uint64_t>(std::stod((*parts)[0]) *
                                    std::pow((*parts)[3].empty() ? 1000 : 1024, power));
}

std::chrono::seconds parse_age(std::string_view text, std::string_view option) {
  const auto parts = match(to_lower(text), "([0-9]{1,4}) ?([shdw])");
  if (!parts) {
    throw UsageError(fmt::format("{} cannot be '{}'", option, text),
                     {.hint = "write seconds, hours, days or weeks, like 90s, 12h, 30d or 4w"});
  }
  constexpr std::array<long, 4> units{1, 3600, 86'400, 604'800};
  return std::chrono::seconds(std::stol(parts->front()) *
                              units.at(std::string_view("shdw").find(parts->back())));
}

std::string format_duration(double seconds) {
  if (seconds < 100) {
    return fmt::format("{:.0f} s", seconds);
  }
  const long minutes = std::lround(seconds / 60);
  return minutes < 100 ? fmt::format("{} min", minutes)
                       : fmt::format("{} h {} min", minutes / 60, minutes % 60);
}

}  // namespace kbuild
