#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

namespace kbuild {

// What a text starts with. A mark is one character, and a comment is a blank.
struct Piece {
  enum class Kind : std::uint8_t { blank, word, number, literal, mark };

  Kind kind = Kind::blank;
  std::size_t length = 0;
};

Piece first_piece(std::string_view text);

struct Token {
  std::string_view text;
  std::size_t line = 0;
};

// A rough cut of C++ or CUDA text for linting: words, "<<<", ">>>", "->", "::" and single marks.
// Comments and "#if 0" blocks are left out, and each literal text becomes the token "\"\"".
std::vector<Token> cxx_tokens(std::string_view text);

}  // namespace kbuild
