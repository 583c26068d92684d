#include "lean/marks.hpp"

namespace kbuild {
namespace {

// Adds those of the attribute at `at`, if there is one.
void add_marks(const Preprocessed& text, std::size_t at, Marks& marks) {
  if (!text.tokens[at].text.starts_with("__attribute")) {
    return;
  }
  for (std::size_t i = at; i < text.tokens[at + 1].closing; ++i) {
    const std::string_view word = text.tokens[i].text;
    marks.device |= is_one_of(word, {"device", "constant", "managed", "shared"});
    marks.host |= word == "host";
    marks.kernel |= word == "global";
    marks.managed |= word == "managed";
    marks.used |= is_one_of(word, {"used", "__used__", "retain"});
  }
}

}  // namespace

Marks marks_in(const Preprocessed& text, std::size_t begin, std::size_t end) {
  Marks marks;
  for (std::size_t i = begin; i + 1 < end; ++i) {
    add_marks(text, i, marks);
  }
  return marks;
}

Marks own_marks(const Preprocessed& text, const Declaration& one) {
  Marks marks;
  const bool is_function = one.kind == Declaration::Kind::function;
  const std::size_t end = is_function && one.body != 0 ? one.definition : head_end(one);
  for (TokenCursor cursor(text, one.begin, end); !cursor.peek(1).empty(); cursor.step()) {
    if (!is_function && cursor.peek() == "=") {
      break;
    }
    add_marks(text, cursor.at(), marks);
  }
  return marks;
}

bool head_has(const Preprocessed& text, const Declaration& one,
              std::initializer_list<std::string_view> words) {
  for (std::size_t i = one.begin; i < head_end(one); ++i) {
    if (is_one_of(text.tokens[i].text, words)) {
      return true;
    }
  }
  return false;
}

}  // namespace kbuild
