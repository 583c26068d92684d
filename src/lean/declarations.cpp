#include "lean/declarations.hpp"

#include <span>
#include <unordered_map>

#include "support/text.hpp"

namespace kbuild {
namespace {

using Kind = Declaration::Kind;
using Name = TokenCursor::Name;

// Reads one declaration. Each function that returns false has met a shape that it does not know.
class Reader {
 public:
  Reader(const Preprocessed& text, TokenCursor& cursor, const Declaration& parent)
      : text_(text), cursor_(cursor), parent_(parent), in_class_(parent.kind == Kind::type) {}

  Declaration read() {
    const TokenCursor start = cursor_;
    result_.is_template = parent_.is_template;
    if (!read_scope() && !read_other(start)) {
      result_ = {.is_template = result_.is_template};
      cursor_ = start;
      skip_unknown();
    }
    for (Words* words : {&result_.prerequisites, &result_.exact_types, &result_.parameter_types}) {
      std::erase_if(*words, [this](std::string_view word) { return contains(parameters_, word); });
    }
    result_.begin = start.at();
    result_.end = cursor_.at();
    return std::move(result_);
  }

 private:
  void skip_unknown() {
    do {
      cursor_.step();
    } while (!cursor_.done() && cursor_.previous() != ";" &&
             (cursor_.previous() != "}" || !is_one_of(cursor_.peek(), {"template", "namespace"})));
  }

  bool read_scope() {
    TokenCursor next = cursor_;
    Words names;
    const bool is_inline = next.take("inline");
    if (next.peek() == "extern" && next.peek(1).starts_with('"')) {
      next.step();
      next.step();
    } else if (next.take("namespace")) {
      while (next.at_word() || next.peek() == "::" || next.peek() == "[") {
        if (!next.skip_attribute()) {
          append(names, next.at_word() ? Words{next.peek()} : Words{});
          next.step();
        }
      }
    } else {
      return false;
    }
    const std::size_t body = next.at();
    if (!next.take("{")) {
      return false;
    }
    result_ = {.kind = Kind::scope,
               .body = body,
               .prerequisites = names,
               .is_inline = is_inline || contains(names, "inline")};
    cursor_ = next;
    return true;
  }

  bool read_other(const TokenCursor& start) {
    cursor_ = start;
    cursor_.take("__extension__");
    if (cursor_.take("static_assert")) {
      result_.kind = Kind::assertion;
      return cursor_.take("(") && cursor_.take(";");
    }
    if (cursor_.peek() == "extern" && cursor_.peek(1) == "template") {
      cursor_.step();
      cursor_.step();
    }
    if (read_c_typedef()) {
      return true;
    }
    return read_template_heads() && (cursor_.take("using") ? read_using() : read_specifiers());
  }

  // "typedef struct tag {...} name;" and its like. Leaves the cursor alone otherwise.
  bool read_c_typedef() {
    TokenCursor next = cursor_;
    if (in_class_ || !next.take("typedef") ||
        !is_one_of(next.peek(), {"struct", "union", "enum"})) {
      return false;
    }
    const bool is_enum = next.peek() == "enum";
    Words names;
    for (next.step(); next.at_word() || is_one_of(next.peek(), {"{", "*", ","}); next.step()) {
      if (next.at_word()) {
        names.push_back(next.peek());
      }
      for (std::size_t i = next.at() + 1; i < text_.tokens[next.at()].closing; ++i) {
        if (text_.tokens[i].is_word &&
            (is_enum || is_one_of(text_.tokens[i - 1].text, {"struct", "union"}))) {
          names.push_back(text_.tokens[i].text);
        }
      }
    }
    if (names.empty() || !next.take(";")) {
      return false;
    }
    result_.kind = Kind::alias;
    result_.names = std::move(names);
    cursor_ = next;
    return true;
  }

  bool read_template_heads() {
    while (cursor_.take("template")) {
      const std::size_t first = cursor_.at();
      result_.is_template |= cursor_.peek(1) != ">" && cursor_.peek() == "<";
      if (!cursor_.skip_angles()) {
        return false;
      }
      append(parameters_, words_between(first, cursor_.at()));
      if (cursor_.take("requires") && !cursor_.skip_constraint()) {
        return false;
      }
    }
    return true;
  }

  Words words_between(std::size_t begin, std::size_t end) const {
    Words words;
    for (std::size_t i = begin; i < end; ++i) {
      if (text_.tokens[i].is_word) {
        words.push_back(text_.tokens[i].text);
      }
    }
    return words;
  }

  bool read_using() {
    if (!cursor_.read_name(name_) || is_one_of(name_.last, {"namespace", "enum", "operator"})) {
      return false;
    }
    while (cursor_.skip_attribute()) {
    }
    result_.kind = Kind::alias;
    result_.names = {name_.last};
    // In a class, a using-declaration may inherit constructors.
    return cursor_.take("=") ? skip_initialiser() : !in_class_ && cursor_.take(";");
  }

  // Fails at a second declarator.
  bool skip_initialiser() {
    while (!cursor_.done() && !is_one_of(cursor_.peek(), {";", ","})) {
      if (!cursor_.skip_angles()) {
        cursor_.step();
      }
    }
    return cursor_.take(";");
  }

  // Up to the end of the declared name.
  bool read_specifiers() {
    while (!cursor_.done()) {
      if (cursor_.skip_attribute()) {
        continue;
      }
      const std::string_view next = cursor_.peek();
      if (is_one_of(next, {"class", "struct", "union", "enum"}) && read_type()) {
        return true;
      }
      if (is_one_of(next, {"(", "[", "=", "{", ";"})) {
        return read_declarator();
      }
      if (is_one_of(next, {"*", "&", "&&"}) || next.starts_with('"')) {
        cursor_.step();
        continue;
      }
      if (!cursor_.read_name(name_)) {
        return false;
      }
      specifiers_.push_back(name_.last);
      if (name_.last == "operator") {
        return read_operator();
      }
    }
    return false;
  }

  // Leaves the cursor alone unless the type is all that the declaration declares.
  bool read_type() {
    TokenCursor next = cursor_;
    const bool is_enum = next.take("enum");
    const bool is_class_or_scoped = next.take("class") || next.take("struct") || next.take("union");
    while (next.skip_attribute()) {
    }
    Name name;
    if ((!specifiers_.empty() && specifiers_ != Words{"friend"}) || !next.read_name(name)) {
      return false;
    }
    next.take("final");
    for (const bool has_bases = next.take(":");
         has_bases && !next.done() && !is_one_of(next.peek(), {"{", ";"});) {
      if (!next.skip_angles()) {
        next.step();
      }
    }
    const std::size_t body = next.at();
    const bool is_defined = next.take("{");
    while (next.skip_attribute()) {
    }
    if (!next.take(";")) {
      return false;
    }
    name_ = name;
    declare(Kind::type);
    result_.body = is_defined && !is_enum ? body : 0;
    append(result_.names, is_class_or_scoped ? Words{} : words_between(body, next.at()));
    cursor_ = next;
    return true;
  }

  void declare(Kind kind) {
    result_.kind = kind;
    result_.names = {name_.last};
    result_.prerequisites = result_.exact_types = name_.qualifiers;
    // A specialisation for a class matters only where that class can be named.
    if (name_.arguments != 0) {
      TokenCursor list(text_, name_.arguments, text_.tokens.size());
      list.skip_angles();
      for (const Name& type : listed_types(name_.arguments + 1, list.at() - 1)) {
        result_.prerequisites.push_back(type.last);
        note_qualifiers(type);
        append(result_.exact_types, type.arguments != 0 ? Words{type.last} : Words{});
      }
    }
  }

  void note_qualifiers(const Name& type) {
    if (!type.qualifiers.empty() && !contains(parameters_, type.qualifiers.front())) {
      result_.qualified_types.push_back(type);
    }
  }

  // Of a list of arguments or parameters, the entries that are a plain type, with its modifiers.
  std::vector<Name> listed_types(std::size_t begin, std::size_t end) const {
    std::vector<Name> types;
    for (TokenCursor list(text_, begin, end); !list.done(); list.step()) {
      Name type;
      list.take("const");
      const bool is_named = list.read_name(type);
      while (list.take("*") || list.take("&") || list.take("&&") || list.take("const")) {
      }
      if (list.at_word()) {
        list.step();
      }
      if (!is_named || (!list.done() && list.peek() != ",")) {
        break;
      }
      types.push_back(type);
    }
    return types;
  }

  bool read_declarator() {
    const bool is_constructor = in_class_ && contains(parent_.names, name_.last);
    const bool has_type = specifiers_.size() > 1;
    if (cursor_.peek() == "(" && !specifiers_.empty() &&
        (has_type || is_constructor || !in_class_)) {
      declare(Kind::function);
      if (is_constructor) {
        result_.names.clear();
      }
      return !is_one_of(cursor_.peek(1), {"*", "&"}) && read_function();
    }
    const auto has = [this](std::string_view word) { return contains(specifiers_, word); };
    if (!has_type || has("class") || has("struct") || has("union") || has("enum")) {
      return false;
    }
    declare(has("typedef") ? Kind::alias : Kind::variable);
    if (in_class_ && !has("typedef") && !has("static")) {
      result_.names.clear();
    }
    return skip_initialiser();
  }

  bool read_operator() {
    result_.kind = Kind::function;
    result_.prerequisites = result_.exact_types = name_.qualifiers;
    const std::string_view first = cursor_.peek();
    cursor_.step();
    while (!cursor_.done() && !is_one_of(cursor_.peek(), {"(", ";"})) {
      cursor_.step();
    }
    if (cursor_.peek() != "(") {
      return false;
    }
    result_.operator_name = {first.begin(), cursor_.previous().end()};
    // Nothing converts to a parameter that is deduced, so its class must be named somewhere.
    for (const Name& type : listed_types(cursor_.at() + 1, text_.tokens[cursor_.at()].closing)) {
      if (!in_class_ && name_.qualifiers.empty() && is_deduced(type)) {
        result_.prerequisites.push_back(type.last);
      }
    }
    return read_function();
  }

  bool is_deduced(const Name& type) const {
    const TokenCursor list(text_, type.arguments, text_.tokens.size());
    return type.arguments != 0 && contains(parameters_, list.peek(1)) &&
           is_one_of(list.peek(2), {",", ">", "..."});
  }

  bool deduces_any_argument(const Name& type) const {
    TokenCursor list(text_, type.arguments, text_.tokens.size());
    if (type.arguments == 0 || !list.skip_angles()) {
      return false;
    }
    return std::ranges::any_of(listed_types(type.arguments + 1, list.at() - 1),
                               [this](const Name& argument) {
                                 return argument.qualifiers.empty() &&
                                        contains(parameters_, argument.last);
                               }) ||
           is_deduced(type);
  }

  // From the list of parameters on.
  bool read_function() {
    for (const Name& type : listed_types(cursor_.at() + 1, text_.tokens[cursor_.at()].closing)) {
      if (deduces_any_argument(type)) {
        note_qualifiers(type);
        result_.exact_types.push_back(type.last);
      } else {
        append(result_.parameter_types, type.qualifiers);
        result_.parameter_types.push_back(type.last);
      }
    }
    cursor_.step();
    bool is_virtual = contains(specifiers_, "virtual");
    while (true) {
      if (cursor_.take("override") || cursor_.take("final")) {
        is_virtual = true;
      } else if (cursor_.take("->")) {
        skip_return_type();
      } else if (cursor_.take("requires")) {
        if (!cursor_.skip_constraint()) {
          return false;
        }
      } else if (!cursor_.skip_attribute() && !cursor_.take("const") && !cursor_.take("volatile") &&
                 !cursor_.take("&") && !cursor_.take("&&") && !cursor_.take("noexcept")) {
        break;
      }
    }
    if (is_virtual) {
      result_.names.clear();
    }
    return read_function_body();
  }

  void skip_return_type() {
    while (!cursor_.done() &&
           !is_one_of(cursor_.peek(), {"{", ";", "=", ",", "requires", "override", "final"})) {
      if (!cursor_.skip_angles()) {
        cursor_.step();
      }
    }
  }

  bool read_function_body() {
    result_.is_qualified = !name_.qualifiers.empty();
    if (cursor_.take("=")) {
      return skip_initialiser();
    }
    result_.definition = cursor_.at();
    if (cursor_.take(":")) {
      do {
        Name member;
        if (!cursor_.read_name(member) || !(cursor_.take("(") || cursor_.take("{"))) {
          return false;
        }
        cursor_.take("...");
      } while (cursor_.take(","));
    }
    result_.body = cursor_.peek() == "{" ? cursor_.at() : 0;
    return cursor_.take("{") || cursor_.take(";");
  }

  const Preprocessed& text_;
  TokenCursor& cursor_;
  const Declaration& parent_;
  bool in_class_;
  Declaration result_;
  Words parameters_;  // All that its template heads spell.
  Words specifiers_;  // Its keywords, its type, and last its name.
  Name name_;
};

// A class may define a friend that its namespace declares, as std::regex_error does with the
// function that throws it. Unless the friend's head names the class, a call needs only its name.
void name_classes_after_friends(const Preprocessed& text, std::vector<Declaration>& all) {
  for (const Declaration& one : all) {
    if (one.kind != Kind::function || one.body == 0 || one.names.empty() ||
        all[one.parent].kind != Kind::type) {
      continue;
    }
    const auto head = std::span(text.tokens).subspan(one.begin, one.body - one.begin);
    const auto has = [&](std::string_view word) {
      return std::ranges::contains(head, word, &Preprocessed::Token::text);
    };
    if (has("friend") && !has(all[one.parent].names.front())) {
      for (std::size_t at = one.parent; all[at].kind == Kind::type; at = all[at].parent) {
        append(all[at].names, one.names);
      }
    }
  }
}

bool is_declared_in(const Words& qualifiers, const Declaration& one,
                    const std::vector<Declaration>& all) {
  Words scopes;  // From the innermost on.
  for (std::size_t at = one.parent; at != 0; at = all[at].parent) {
    if (all[at].kind == Kind::type) {
      scopes.push_back(all[at].names.front());
    } else if (!all[at].is_inline) {
      scopes.insert(scopes.end(), all[at].prerequisites.rbegin(), all[at].prerequisites.rend());
    }
  }
  return scopes.size() >= qualifiers.size() &&
         std::equal(qualifiers.rbegin(), qualifiers.rend(), scopes.begin());
}

// Code can do without a qualifier that only passes a class on, as `at` does with c10::Half.
void add_declaring_scopes(std::vector<Declaration>& all) {
  std::unordered_multimap<std::string_view, const Declaration*> types;
  for (const Declaration& one : all) {
    if (one.kind == Kind::type && one.body != 0) {
      types.emplace(one.names.front(), &one);
    }
  }
  for (Declaration& one : all) {
    for (const Name& type : one.qualified_types) {
      const auto [first, last] = types.equal_range(type.last);
      if (std::any_of(first, last, [&](const auto& entry) {
            return is_declared_in(type.qualifiers, *entry.second, all);
          })) {
        append(one.exact_types, type.qualifiers);
      }
    }
  }
}

}  // namespace

std::vector<Declaration> read_declarations(const Preprocessed& text) {
  std::vector<Declaration> all{{.kind = Kind::scope, .end = text.tokens.size()}};
  for (std::size_t parent = 0; parent < all.size(); ++parent) {
    const std::size_t body = all[parent].body;
    if (parent != 0 && (body == 0 || all[parent].kind == Kind::function)) {
      continue;
    }
    TokenCursor cursor = parent == 0 ? TokenCursor(text, 0, text.tokens.size())
                                     : TokenCursor(text, body + 1, text.tokens[body].closing);
    while (!cursor.done()) {
      if (is_one_of(cursor.peek(), {";", ":", "public", "protected", "private"})) {
        cursor.step();
        continue;
      }
      Declaration member = Reader(text, cursor, all[parent]).read();
      member.parent = parent;
      all[parent].members.push_back(all.size());
      all.push_back(std::move(member));
    }
  }
  name_classes_after_friends(text, all);
  add_declaring_scopes(all);
  return all;
}

}  // namespace kbuild
