#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

namespace kbuild {

struct Token {
  std::string_view text;
  std::size_t line = 0;
};

// A rough cut of C++ or CUDA text for linting: words, "<<<", ">>>", "->", "::" and single marks.
// Comments and "#if 0" blocks are left out, and each literal text becomes the token "\"\"".
std::vector<Token> cxx_tokens(std::string_view text);

}  // namespace kbuild
