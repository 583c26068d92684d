#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>

namespace kbuild {

// What is known of a macro without running the preprocessor.
struct MacroFacts {
  std::optional<bool> is_defined;
  std::optional<std::uint64_t> value;  // In an #if, where one that is not defined counts as zero.
};

using KnownMacros = std::function<MacroFacts(std::string_view)>;

// The value of the expression in an #if, if those facts settle it. It knows `defined`, comparisons
// and logic, and takes any other operation for unknown.
std::optional<std::uint64_t> value_of_condition(std::string_view text, const KnownMacros& known);

}  // namespace kbuild
