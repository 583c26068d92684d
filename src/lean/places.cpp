#include "lean/places.hpp"

#include <ranges>
#include <set>

#include "support/text.hpp"

namespace kbuild {
namespace {

bool asks_for_place(const Preprocessed& text, std::size_t token) {
  return is_one_of(text.at(token), {"__builtin_LINE", "__builtin_COLUMN", "__builtin_FILE",
                                    "__builtin_FILE_NAME", "__builtin_source_location"}) ||
         (text.at(token) == "current" && text.at(token - 1) == "::" && text.at(token + 1) == "(");
}

}  // namespace

bool asks_for_place_in(const Preprocessed& text, std::size_t begin, std::size_t end) {
  return std::ranges::any_of(std::views::iota(begin, end),
                             [&](std::size_t token) { return asks_for_place(text, token); });
}

std::optional<std::string> word_asking_for_place(const Preprocessed& text,
                                                 const std::vector<Declaration>& all) {
  std::set<std::string_view> asking;
  for (const Declaration& one : all) {
    if (one.kind == Declaration::Kind::function && !contains(one.names, "current") &&
        asks_for_place_in(text, one.begin, head_end(one))) {
      // A call need not spell a constructor or an operator.
      if (one.names.empty()) {
        return "a default argument";
      }
      asking.insert(one.names.front());
    }
  }
  for (std::size_t i = 0; i < text.tokens.size(); ++i) {
    if (text.tokens[i].origin == TextOrigin::author &&
        (asks_for_place(text, i) || asking.contains(text.at(i)))) {
      return std::string(text.at(i));
    }
  }
  return std::nullopt;
}

}  // namespace kbuild
