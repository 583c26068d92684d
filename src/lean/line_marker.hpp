#pragma once

#include <optional>
#include <string>

#include "lean/preprocessed.hpp"

namespace kbuild {

// A preprocessor's `# 12 "file" 1 3`, which gives the place of the next line.
struct LineMarker {
  std::size_t line = 1;
  std::string_view file;
  bool enters = false;
  bool returns = false;
  bool is_system = false;

  static std::optional<LineMarker> parse(std::string_view line);

  // Without the flags for entering and returning, so that it fits into any text.
  std::string text() const;
};

// The same tokens in the same places, with fewer blanks and markers. Macros and includes that the
// preprocessor has listed (-dD, -dI) go too.
std::string compacted(std::string_view preprocessed);

// Makes all of a compact text but `source` count as included. Clang warns of an unused
// constant only in the main file.
std::string with_headers_entered(std::string_view compact, std::string_view source);

// Also without the places of the toolchain's text and its pragmas about warnings, so that releases
// of a library that agree on its tokens give the same text.
std::string without_toolchain_places(std::string_view compact);

}  // namespace kbuild
