#include "audit/conditions.hpp"

#include <span>

#include "support/cxx_tokens.hpp"
#include "support/text.hpp"

namespace kbuild {
namespace {

using Words = std::span<const std::string>;
using Value = std::optional<std::uint64_t>;

// This bounds the recursion.
constexpr std::size_t most_words = 400;

Value truth(bool holds) { return holds ? 1 : 0; }

Strings words_of(std::string_view text) {
  Strings words;
  for (const Token& token : cxx_tokens(text)) {
    if (!words.empty() &&
        match(words.back() + std::string(token.text), R"(&&|\|\||[<>=!]=|<<|>>)")) {
      words.back() += token.text;
    } else {
      words.emplace_back(token.text);
    }
  }
  return words;
}

// The last of these operators that no parentheses enclose.
std::optional<std::size_t> find_outermost(Words words, const Strings& operators) {
  std::optional<std::size_t> found;
  int depth = 0;
  for (std::size_t i = 0; i < words.size(); ++i) {
    depth += static_cast<int>(words[i] == "(") - static_cast<int>(words[i] == ")");
    if (depth == 0 && contains(operators, words[i])) {
      found = i;
    }
  }
  return found;
}

Value combine(Value left, const std::string& operation, Value right) {
  if (operation == "&&" && (left == 0U || right == 0U)) {
    return 0;
  }
  if (operation == "||" && (left.value_or(0) != 0 || right.value_or(0) != 0)) {
    return 1;
  }
  if (!left || !right) {
    return std::nullopt;
  }
  if (operation == "&&" || operation == "||") {
    return truth(operation == "&&");
  }
  if (operation == "!=") {
    return truth(*left != *right);
  }
  return truth(operation.contains(*left == *right ? '=' : "><"[*left < *right ? 1 : 0]));
}

Value evaluate(Words words, const KnownMacros& known) {
  if (words.empty() || find_outermost(words, {"?"})) {
    return std::nullopt;
  }
  for (const Strings& level : std::vector<Strings>{{"||"},
                                                   {"&&"},
                                                   {"|", "^", "&"},
                                                   {"==", "!="},
                                                   {"<", "<=", ">", ">="},
                                                   {"<<", ">>", "+", "-", "*", "/", "%"}}) {
    if (const auto at = find_outermost(words, level)) {
      return contains(level, "&") || contains(level, "+")
                 ? std::nullopt
                 : combine(evaluate(words.first(*at), known), words[*at],
                           evaluate(words.subspan(*at + 1), known));
    }
  }
  if (words.front() == "!") {
    return combine(evaluate(words.subspan(1), known), "==", 0);
  }
  if (words.front() == "(" && words.back() == ")") {
    return evaluate(words.subspan(1, words.size() - 2), known);
  }
  if (words.front() == "defined" && (words.size() == 2 || words.size() == 4)) {
    return known(words[words.size() / 2]).is_defined.and_then(truth);
  }
  if (words.size() > 1) {
    return std::nullopt;
  }
  const auto number = match(words.front(), "(0|[1-9][0-9]*)[uUlL]*");
  return number ? parse_unsigned(number->front()) : known(words.front()).value;
}

}  // namespace

std::optional<std::uint64_t> value_of_condition(std::string_view text, const KnownMacros& known) {
  const Strings words = words_of(text);
  return words.size() > most_words ? std::nullopt : evaluate(words, known);
}

}  // namespace kbuild
