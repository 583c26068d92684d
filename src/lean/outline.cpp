#include "lean/outline.hpp"

#include <fmt/format.h>

#include <map>
#include <ranges>

#include "lean/places.hpp"
#include "lean/selection.hpp"

namespace kbuild {
namespace {

using Kind = Declaration::Kind;

// What stands on which side of an import matters, so the digest covers it like any pragma.
constexpr std::string_view import_mark = "#pragma kbuild import\n";
constexpr std::string_view body_mark = "kbuild: the host has device body ";

// A template whose mere instantiation changes the program: by an initialiser that runs at load
// time, or by a friend that it defines.
bool has_acting_template(const Preprocessed& text, const std::vector<Declaration>& all) {
  return std::ranges::any_of(all, [&](const Declaration& one) {
    if (!one.is_template || text.tokens[one.begin].origin != TextOrigin::author) {
      return false;
    }
    return may_run_at_load_time(text, one, all[one.parent]) ||
           (one.kind == Kind::function && one.body != 0 && one.operator_name.empty() &&
            has_specifier(text, one, {"friend"}));
  });
}

}  // namespace

Outline::Outline(const Strings& pieces)
    : source_(join(pieces, import_mark)), text_(source_), places_(token_places(source_, text_)) {
  const std::vector<Declaration> all = read_declarations(text_);
  bodies_ = device_bodies(text_, all);
  const std::vector<bool> in_body = left_out({.has_line_table = false});
  if (asks_for_place_in(text_, 0, text_.tokens.size())) {
    return;  // An entry would move the columns after it.
  }
  lines_ = line_literals(text_, all, places_);
  std::erase_if(lines_, [&](const LineLiteral& literal) { return in_body[literal.begin]; });
}

std::size_t Outline::offset_of(std::size_t token) const {
  return static_cast<std::size_t>(text_.at(token).data() - source_.data());
}

std::vector<bool> Outline::left_out(const HostFacts& facts) const {
  std::vector<bool> marks(text_.tokens.size() + 1);
  const auto leave_out = [&](std::size_t begin, std::size_t end) {
    std::fill_n(marks.begin() + static_cast<std::ptrdiff_t>(begin), end - begin, true);
  };
  for (std::size_t i = 0; i < bodies_.size(); ++i) {
    if (!facts.reached_bodies.contains(i)) {
      leave_out(bodies_[i].opening + 1, text_.tokens[bodies_[i].opening].closing);
    }
  }
  for (const LineLiteral& literal : lines_) {
    leave_out(literal.begin, facts.has_line_table ? literal.end : literal.begin);
  }
  return marks;
}

bool Outline::has_lasting_pragma(const std::vector<bool>& left_out) const {
  return std::ranges::any_of(text_.directives, [&](const Preprocessed::Directive& directive) {
    const std::string_view pragma = directive.pragma();
    return !pragma.empty() && !only_affects_messages(pragma) && !import_mark.contains(pragma) &&
           !(left_out[directive.next_token] && is_attached(pragma));
  });
}

Digest Outline::digest(const HostFacts& facts) const {
  const std::vector<bool> is_left_out = left_out(facts);
  // Clang expands a pragma's macros only when it compiles, and any macro may lead to any other.
  const bool macros_count = has_lasting_pragma(is_left_out);
  std::map<std::size_t, std::size_t> string_sizes;
  for (const LineLiteral& literal : lines_) {
    string_sizes.emplace(literal.begin, literal.is_string ? literal.bytes.size() : 0);
  }
  KeyHasher key("outline");
  auto directive = text_.directives.begin();
  for (std::size_t i = 0; i <= text_.tokens.size(); ++i) {
    for (; directive != text_.directives.end() && directive->next_token == i; ++directive) {
      const std::string_view pragma = directive->pragma();
      if (pragma.empty() ? macros_count && !directive->macro().empty()
                         : !is_left_out[i] || !is_attached(pragma)) {
        key.add("directive", directive->line);
      }
    }
    if (const auto entry = string_sizes.find(i); entry != string_sizes.end()) {
      key.add("entry", std::to_string(entry->second));
    }
    if (i == text_.tokens.size() || is_left_out[i]) {
      continue;
    }
    // "+ +" is not "++", though both are two tokens here.
    const bool touches = i > 0 && !is_left_out[i - 1] && text_.at(i) != "}" &&
                         text_.at(i - 1).end() == text_.at(i).begin();
    key.add(touches ? "joined" : "token", text_.at(i));
    if (facts.asks_for_places) {
      const std::size_t column = offset_of(i) - source_.rfind('\n', offset_of(i));
      key.add("place", fmt::format("{}{}", places_[i].text(), column));
    }
  }
  return key.finish();
}

Strings Outline::marked(bool with_line_table) const {
  // By token, what takes its place.
  std::map<std::size_t, std::string> changes;
  for (std::size_t i = 0; i < bodies_.size(); ++i) {
    if (bodies_[i].kind == DeviceBody::Kind::function) {
      changes[text_.tokens[bodies_[i].opening].closing] = fmt::format(
          R"(static const char kbuild_mark[] __attribute__((used)) = "{}{};"; }})", body_mark, i);
    }
  }
  for (std::size_t i = 0; with_line_table && i < lines_.size(); ++i) {
    for (std::size_t token = lines_[i].begin; token < lines_[i].end; ++token) {
      changes[token] = token == lines_[i].begin ? line_entry(i, lines_[i]) : "";
    }
  }
  std::string text = with_line_table ? declare_line_table(lines_) : "";
  std::size_t copied = 0;
  for (const auto& [token, replacement] : changes) {
    text.append(source_, copied, offset_of(token) - copied).append(replacement);
    copied = offset_of(token) + text_.at(token).size();
  }
  text.append(source_, copied);
  Strings pieces;
  for (const auto piece : std::views::split(text, import_mark)) {
    pieces.emplace_back(piece.begin(), piece.end());
  }
  return pieces;
}

HostFacts Outline::learn(std::string_view compiled, std::string_view object,
                         Compiler compiler) const {
  const Preprocessed text(compiled);
  const std::vector<Declaration> all = read_declarations(text);
  HostFacts facts{.has_line_table = object.contains(line_section),
                  .asks_for_places = word_asking_for_place(text, all).has_value()};
  const bool acts = has_acting_template(text, all);
  const bool has_marks = object.contains(body_mark);
  for (std::size_t i = 0; i < bodies_.size(); ++i) {
    const bool is_reached =
        bodies_[i].kind == DeviceBody::Kind::lambda
            ? acts || !compiler.leaves_lambdas_idle
            : (acts && compiler.instantiates_from_kernels) ||
                  (has_marks && object.contains(fmt::format("{}{};", body_mark, i)));
    if (is_reached) {
      facts.reached_bodies.insert(i);
    }
  }
  return facts;
}

std::set<std::string> Outline::device_literals() const {
  HostFacts facts{.has_line_table = false};
  for (std::size_t i = 0; i < bodies_.size(); ++i) {
    if (bodies_[i].kind == DeviceBody::Kind::lambda) {
      facts.reached_bodies.insert(i);
    }
  }
  const std::vector<bool> in_body = left_out(facts);
  std::set<std::string> inside;
  std::set<std::string> outside;
  for (std::size_t i = 0; i < text_.tokens.size(); ++i) {
    if (text_.at(i).starts_with('"')) {
      (in_body[i] ? inside : outside).emplace(text_.at(i));
    }
  }
  std::erase_if(inside, [&](const std::string& literal) { return outside.contains(literal); });
  return inside;
}

}  // namespace kbuild
