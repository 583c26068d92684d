#include "lean/token_cursor.hpp"

namespace kbuild {

void TokenCursor::step() {
  if (!done()) {
    at_ = std::max<std::size_t>(at_, (*tokens_)[at_].closing) + 1;
  }
}

bool TokenCursor::take(std::string_view text) {
  const bool found = peek() == text;
  if (found) {
    step();
  }
  return found;
}

// A '<' that means "less than" leaves the list open up to the declaration's end, and so fails.
bool TokenCursor::skip_angles() {
  TokenCursor next = *this;
  for (std::size_t depth = 0; !next.done() && next.peek() != ";";) {
    const std::string_view text = next.peek();
    if (text == "<" && (depth == 0 || (*tokens_)[next.at_ - 1].is_word)) {
      ++depth;
    }
    next.step();
    if (depth == 0 || (text == "{" && !is_one_of(next.peek(), {">", ",", ".", "(", "&&", "||"}))) {
      return false;
    }
    if (text == ">" && --depth == 0) {
      *this = next;
      return true;
    }
  }
  return false;
}

bool TokenCursor::skip_attribute() {
  if (peek(1) == "(" && is_one_of(peek(), {"__attribute__", "__attribute", "alignas", "__asm__",
                                           "__asm", "asm", "explicit", "noexcept", "throw"})) {
    step();
  } else if (peek() != "[" || peek(1) != "[") {
    return false;
  }
  step();
  return true;
}

// What follows "requires".
bool TokenCursor::skip_constraint() {
  do {
    Name name;
    if (take("requires")) {
      take("(");
      if (!take("{")) {
        return false;
      }
    } else if (!take("(") && !read_name(name)) {
      return false;
    }
  } while (take("&&") || take("||"));
  return true;
}

bool TokenCursor::read_name(Name& name) {
  name = {};
  take("::");
  do {
    take("template");
    take("~");
    if (!name.last.empty()) {
      name.qualifiers.push_back(name.last);
    }
    if (!at_word()) {
      return false;
    }
    name.last = peek();
    step();
    if (name.last == "operator") {
      return true;
    }
    if (is_one_of(name.last, {"decltype", "__decltype", "__typeof__", "__typeof", "typeof"})) {
      take("(");
    }
    name.arguments = peek() == "<" ? at_ : 0;
    if (name.arguments != 0 && !skip_angles()) {
      return false;
    }
    // After a keyword, "::" starts a name of its own.
  } while (!is_one_of(name.last, {"const", "constexpr", "extern", "friend", "inline", "static",
                                  "typedef", "typename", "using", "virtual", "void"}) &&
           take("::"));
  return true;
}

}  // namespace kbuild
