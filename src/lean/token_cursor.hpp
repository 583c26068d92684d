#pragma once

#include <algorithm>
#include <initializer_list>
#include <vector>

#include "lean/preprocessed.hpp"

namespace kbuild {

using Words = std::vector<std::string_view>;

inline bool is_one_of(std::string_view word, std::initializer_list<std::string_view> choices) {
  return std::ranges::find(choices, word) != choices.end();
}

// Steps through tokens, over whole brackets, up to an end.
class TokenCursor {
 public:
  // A name such as a::b<c>::d<e>.
  struct Name {
    Words qualifiers;
    std::string_view last;      // Empty if there was no name.
    std::size_t arguments = 0;  // The '<' after `last`, or zero.
  };

  TokenCursor(const Preprocessed& text, std::size_t begin, std::size_t end)
      : tokens_(&text.tokens), at_(begin), end_(end) {}

  std::size_t at() const { return at_; }
  bool done() const { return at_ >= end_; }
  std::string_view peek(std::size_t ahead = 0) const {
    return at_ + ahead < end_ ? (*tokens_)[at_ + ahead].text : "";
  }
  std::string_view previous() const { return at_ > 0 ? (*tokens_)[at_ - 1].text : ""; }
  bool at_word() const { return !done() && (*tokens_)[at_].is_word; }

  void step();
  bool take(std::string_view text);

  // Each of these says whether it read what it names. If not, the place is unspecified, but for
  // skip_angles and skip_attribute, which then stay where they were.
  bool skip_angles();
  bool skip_attribute();
  bool skip_constraint();
  bool read_name(Name& name);

 private:
  const std::vector<Preprocessed::Token>* tokens_;
  std::size_t at_;
  std::size_t end_;
};

}  // namespace kbuild
