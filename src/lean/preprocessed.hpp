#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "support/error.hpp"

namespace kbuild {

// A speed-up's argument does not hold for this input. The text completes "..., because".
class Unprovable : public Error {
 public:
  using Error::Error;
};

// Whose text a token is.
enum class TextOrigin : std::uint8_t {
  author,   // The project, and the header libraries that it asks for.
  runtime,  // The C library and the GPU's runtime, whose names compilers use unasked.
  library,  // Torch, the C++ library, and the vendor libraries that Torch's headers bring.
};

// A preprocessor's output, cut into tokens. It views a text that must outlive it.
struct Preprocessed {
  struct Token {
    std::string_view text;
    std::uint32_t closing = 0;  // For an opening bracket, the index of its match.
    TextOrigin origin = TextOrigin::author;
    bool is_word = false;
  };

  // A line that starts with '#'.
  struct Directive {
    std::string_view line;
    std::size_t next_token = 0;

    // What follows "#pragma". Empty for any other directive.
    std::string_view pragma() const;
    // The file of a line marker. Empty for any other directive.
    std::string_view file() const;
    // Whether it is a marker for text that the compiler or its options put before the source.
    bool marks_prelude() const;
    // The name after "#define" or "#undef", which -dD lists. Empty for any other directive.
    std::string_view macro() const;
  };

  enum class Brackets : std::uint8_t { matched, ignored };

  // Throws Unprovable if brackets are to match and do not.
  explicit Preprocessed(std::string_view text, Brackets brackets = Brackets::matched);

  // Empty outside the text.
  std::string_view at(std::size_t token) const {
    return token < tokens.size() ? tokens[token].text : "";
  }

  std::vector<Token> tokens;
  std::vector<Directive> directives;
  // Where the text ends that the compiler and its options put before the source.
  std::size_t prelude_end = 0;
};

}  // namespace kbuild
