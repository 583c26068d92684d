#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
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

// A preprocessor's directive, under whatever condition it stands.
struct SourceDirective {
  std::size_t start = 0;
  std::size_t end = 0;  // After its line break.
  std::string keyword;
  std::string operand;  // With a space for each comment.
};

// The first backslash that joins two lines, or carriage return that ends one by itself.
std::size_t find_irregular_line_end(std::string_view text, std::size_t from = 0);
std::string with_regular_line_ends(std::string_view text);

// The text's line ends must be regular. A '#' after code counts too.
std::vector<SourceDirective> directives_in(std::string_view text);

struct Token {
  std::string_view text;
  std::size_t line = 0;
};

// A rough cut of C++ or CUDA text for linting: words, "<<<", ">>>", "->", "::" and single marks.
// Comments and "#if 0" blocks are left out, and each literal text becomes the token "\"\"".
std::vector<Token> cxx_tokens(std::string_view text);

}  // namespace kbuild
