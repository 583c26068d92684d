#include "lean/outline.hpp"

#include <fmt/format.h>

#include <set>

#include "lean/device_parts.hpp"
#include "lean/selection.hpp"

namespace kbuild {
namespace {

using Kind = Declaration::Kind;

class Outliner {
 public:
  Outliner(std::string_view source, std::size_t free_from, std::string_view library_words)
      : source_(source),
        text_(source),
        all_(read_declarations(text_)),
        functions_(text_, all_),
        free_from_(free_from),
        library_words_(library_words),
        hidden_(text_.tokens.size(), false),
        absent_(text_.tokens.size(), false) {}

  void hide_wrapped_lambdas() {
    for (const Declaration& one : all_) {
      for (const std::size_t body : wrapped_lambda_bodies(text_, one)) {
        fill(hidden_, body + 1, text_.tokens[body].closing, true);
      }
    }
  }

  Digest run() {
    std::vector<const Declaration*> optional;
    for (const Declaration& one : all_) {
      hide_device_part(one);
      if (is_optional(one)) {
        optional.push_back(&one);
        fill(absent_, one.begin, one.end, true);
      }
    }
    hear(0, text_.tokens.size());
    while (std::erase_if(optional, [this](const Declaration* one) { return take_if_named(*one); }) >
           0) {
    }
    return hash();
  }

  std::set<std::string> device_literals() {
    std::ranges::for_each(all_, [this](const Declaration& one) { hide_device_part(one); });
    std::set<std::string> literals;
    for (const bool inside : {true, false}) {
      for (std::size_t i = 0; i < hidden_.size(); ++i) {
        if (token(i).starts_with('"') && hidden_[i] == inside) {
          inside ? void(literals.emplace(token(i))) : void(literals.erase(std::string(token(i))));
        }
      }
    }
    return literals;
  }

 private:
  static void fill(std::vector<bool>& marks, std::size_t begin, std::size_t end, bool value) {
    for (std::size_t i = begin; i < end; ++i) {
      marks[i] = value;
    }
  }

  std::string_view token(std::size_t index) const {
    return index < text_.tokens.size() ? text_.tokens[index].text : "";
  }
  std::size_t offset_of(std::string_view part) const {
    return static_cast<std::size_t>(part.data() - source_.data());
  }

  void hide_device_part(const Declaration& one) {
    if (one.body != 0 && functions_.is_opaque_to_host(one)) {
      fill(hidden_, one.body + 1, one.end - 1, true);
    }
    // Under HIP, the host's object holds a managed variable's first value.
    const Marks marks = own_marks(text_, one);
    if (one.kind != Kind::variable || !marks.device || marks.managed) {
      return;
    }
    for (TokenCursor head(text_, one.begin, one.end); !head.done(); head.step()) {
      if (is_one_of(head.peek(), {"const", "constexpr", "auto", "template"}) ||
          (head.peek() == "[" && head.peek(1) == "]")) {
        return;
      }
      if (head.peek() == "=") {
        fill(hidden_, head.at() + 1, one.end - 1, true);
        return;
      }
    }
  }

  // No other source can name it, its initialiser calls nothing, and its type has no constructor.
  bool is_plain_constant(const Declaration& one) const {
    if (head_has(text_, one, {"extern"})) {
      return false;
    }
    return head_has(text_, one, {"constexpr"}) ||
           (head_has(text_, one, {"const"}) &&
            !head_has(text_, one, {"(", "{", "<", "*", "&", "new"}) &&
            head_has(text_, one, {"int", "unsigned", "long", "bool", "float", "double", "size_t"}));
  }

  // Nothing in it is emitted, or acts, unless it is used.
  bool is_idle_class(const Declaration& one) const {
    return std::ranges::all_of(one.members, [this](std::size_t index) {
      const Declaration& member = all_[index];
      return member.kind != Kind::unknown && !own_marks(text_, member).used &&
             (member.kind != Kind::type || is_idle_class(member)) &&
             (member.kind != Kind::variable || !head_has(text_, member, {"inline"})) &&
             !head_has(text_, member, {"friend"});
    });
  }

  bool is_optional(const Declaration& one) const {
    const Marks marks = own_marks(text_, one);
    if (one.names.size() != 1 || !one.prerequisites.empty() || marks.kernel || marks.used ||
        marks.managed || all_[one.parent].kind != Kind::scope) {
      return false;
    }
    if (functions_.is_opaque_to_host(one)) {
      return true;
    }
    // A library's template can find a function, or a specialisation, that comes after it.
    const bool is_secret = !library_words_.contains(fmt::format("\n{}\n", one.names.front()));
    const bool comes_late = is_secret || offset_of(token(one.begin)) >= free_from_;
    if (one.kind == Kind::function) {
      return is_secret && marks.device &&
             (one.is_template || !marks.host ||
              head_has(text_, one, {"inline", "__inline__", "static", "constexpr"}));
    }
    if (one.kind == Kind::variable) {
      return (one.is_template || token(one.begin) == "template" ? is_secret : comes_late) &&
             (marks.device || is_plain_constant(one));
    }
    return (one.kind == Kind::alias && comes_late) ||
           (one.kind == Kind::type && is_secret && is_idle_class(one) &&
            (token(one.begin) != "template" || token(one.begin + 1) == "<"));
  }

  void hear(std::size_t begin, std::size_t end) {
    for (std::size_t i = begin; i < end; ++i) {
      if (text_.tokens[i].is_word && !hidden_[i] && !absent_[i]) {
        spelled_.insert(token(i));
      }
    }
  }

  bool take_if_named(const Declaration& one) {
    if (!spelled_.contains(one.names.front())) {
      return false;
    }
    fill(absent_, one.begin, one.end, false);
    hear(one.begin, one.end);
    return true;
  }

  Digest hash() const {
    KeyHasher key("outline 1");
    const std::vector<LineMarker> places = token_places(source_, text_);
    auto directive = text_.directives.begin();
    for (std::size_t i = 0; i <= places.size(); ++i) {
      const bool is_present = i == places.size() || (!hidden_[i] && !absent_[i]);
      for (; directive != text_.directives.end() && directive->next_token == i; ++directive) {
        const std::string_view pragma = directive->pragma();
        if (!pragma.empty() && (is_present || !is_attached(pragma))) {
          key.add("pragma", pragma);
        }
      }
      if (is_present && i < places.size()) {
        add_token(key, i, places[i]);
      }
    }
    return key.finish();
  }

  void add_token(KeyHasher& key, std::size_t index, const LineMarker& place) const {
    if (const auto number = line_number_in(text_, index, place)) {
      key.add("lines on", std::to_string(*number - place.line));
      return;
    }
    // "+ +" is not "++", though both are two tokens here.
    const std::size_t offset = offset_of(token(index));
    const bool touches = !text_.tokens[index].is_word && offset > 0 &&
                         std::string_view("+-*/%&|^<>").contains(source_[offset - 1]);
    key.add(touches ? "joined" : "token", token(index));
  }

  std::string_view source_;
  Preprocessed text_;
  std::vector<Declaration> all_;
  DeviceFunctions functions_;
  std::size_t free_from_;
  std::string_view library_words_;
  std::vector<bool> hidden_;  // Each token that only the device sees.
  std::vector<bool> absent_;  // Each token of a declaration that nothing names.
  std::set<std::string_view> spelled_;
};

}  // namespace

Digest host_outline(const Strings& pieces, std::size_t first_free, std::string_view library_words,
                    bool idle_lambdas) {
  std::string text;
  std::size_t free_from = 0;
  for (std::size_t i = 0; i < pieces.size(); ++i) {
    free_from = i == first_free ? text.size() : free_from;
    // What stands on which side of an import matters.
    text += pieces[i] + "#pragma kbuild import\n";
  }
  Outliner outliner(text, free_from, library_words);
  if (idle_lambdas) {
    outliner.hide_wrapped_lambdas();
  }
  return outliner.run();
}

std::set<std::string> device_literals(const Strings& pieces) {
  const std::string text = join(pieces, "");
  return Outliner(text, 0, "").device_literals();
}

std::string word_lines(std::string_view text) {
  std::set<std::string_view> words;
  for (const Preprocessed::Token& token :
       Preprocessed(text, Preprocessed::Brackets::ignored).tokens) {
    if (token.is_word) {
      words.insert(token.text);
    }
  }
  return "\n" + join({words.begin(), words.end()}, "\n") + "\n";
}

}  // namespace kbuild
