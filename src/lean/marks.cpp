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

// From the start of a declaration to its parameters, its initialiser or its end.
template <class Visit>
TokenCursor over_specifiers(const Preprocessed& text, const Declaration& one, Visit visit) {
  TokenCursor cursor(text, one.begin, one.end);
  while (!cursor.done() && !is_one_of(cursor.peek(), {"(", "=", "{", ";"})) {
    if (cursor.take("requires")) {
      cursor.skip_constraint();
    } else if (!cursor.skip_attribute() && !cursor.skip_angles()) {
      visit(cursor.peek());
      cursor.step();
    }
  }
  return cursor;
}

// `Entry entry(name);` looks like a function's declaration. No expression looks like these.
bool has_parameters(const Preprocessed& text, std::size_t opening) {
  const std::size_t closing = text.tokens[opening].closing;
  if (closing == opening + 1) {
    return true;
  }
  for (TokenCursor list(text, opening + 1, closing); !list.done(); list.step()) {
    const std::string_view next = text.at(list.at() + 1);
    const bool ends = is_one_of(next, {",", ")"});
    const bool is_operator = is_one_of(list.peek(), {"new", "sizeof", "not", "and", "or"});
    if ((list.at_word() && text.tokens[list.at() + 1].is_word && !is_operator) ||
        (ends && is_one_of(list.peek(), {"*", "&", "&&", "void", "int", "long", "bool", "char",
                                         "float", "double", "size_t"}))) {
      return true;
    }
  }
  return false;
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

bool has_specifier(const Preprocessed& text, const Declaration& one,
                   std::initializer_list<std::string_view> words) {
  bool found = false;
  over_specifiers(text, one, [&](std::string_view word) { found |= is_one_of(word, words); });
  return found;
}

bool may_run_at_load_time(const Preprocessed& text, const Declaration& one,
                          const Declaration& parent) {
  using Kind = Declaration::Kind;
  if (one.body != 0 ||
      (one.kind != Kind::variable && one.kind != Kind::function && one.kind != Kind::unknown)) {
    return false;
  }
  if (parent.kind == Kind::type) {
    return one.kind != Kind::function && has_specifier(text, one, {"inline"}) &&
           !has_specifier(text, one, {"constexpr"});
  }
  if (one.kind == Kind::unknown) {
    // It may span several declarations, unless its first ';' is its last token.
    TokenCursor cursor(text, one.begin, one.end);
    while (!cursor.done() && !cursor.take(";")) {
      cursor.step();
    }
    const bool is_enumeration = text.at(one.begin) == "enum" && text.at(one.end - 2) == "}";
    return !cursor.done() || !(is_enumeration || has_specifier(text, one, {"typedef", "using"}));
  }
  if (has_specifier(text, one, {"constexpr", "concept", "namespace", "operator"}) ||
      own_marks(text, one).device) {
    return false;
  }
  const TokenCursor rest = over_specifiers(text, one, [](std::string_view) {});
  if (one.kind == Kind::variable) {
    return rest.peek() != ";" || !has_specifier(text, one, {"extern"});
  }
  // A library's header defines a variable only in a way that several sources can share.
  const bool in_unnamed_namespace =
      text.at(parent.begin) == "namespace" && parent.body == parent.begin + 1;
  const bool may_be_variable =
      one.is_template || in_unnamed_namespace ||
      has_specifier(text, one, {"static", "inline", "const", "thread_local"});
  return may_be_variable && (rest.peek() != "(" || !has_parameters(text, rest.at()));
}

}  // namespace kbuild
