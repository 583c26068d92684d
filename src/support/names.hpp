#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "support/text.hpp"

namespace kbuild {

// The written names of an enumeration's values, in their order.
template <typename Enum, std::size_t Count>
struct EnumNames {
  std::array<std::string_view, Count> names;

  std::string operator()(Enum value) const {
    return std::string(names.at(static_cast<std::size_t>(value)));
  }

  std::optional<Enum> parse(std::string_view name) const {
    for (std::size_t i = 0; i < Count; ++i) {
      if (names.at(i) == name) {
        return static_cast<Enum>(i);
      }
    }
    return std::nullopt;
  }

  Strings all() const { return {names.begin(), names.end()}; }
};

}  // namespace kbuild
