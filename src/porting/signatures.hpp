#pragma once

#include <optional>

#include "support/text.hpp"

namespace kbuild {

// A token with its own text, literals too. Comments and directives are left out.
struct Word {
  std::string_view text;
  std::size_t offset = 0;
};
using Words = std::vector<Word>;

// The text's line ends must be regular.
Words words_of(std::string_view text);

// What stands between the commas within the bracket that opens at `open`, and where that closes.
struct Bracketed {
  std::vector<Words> parts;
  std::size_t close = 0;
};
Bracketed bracketed(const Words& words, std::size_t open);

std::string spelled(const Words& words);

struct Parameter {
  std::string type;
  std::string name;  // Empty if it has none.
};

struct Signature {
  std::string result;
  std::vector<Parameter> parameters;
};

// Each declaration or definition of a function of this name that is no template, outside classes.
std::vector<Signature> signatures_of(std::string_view name, const Words& words);

}  // namespace kbuild
