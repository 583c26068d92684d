#include "lean/placeless.hpp"

#include <span>

#include "lean/device_parts.hpp"
#include "lean/selection.hpp"

namespace kbuild {
namespace {

// Both kinds of stand-in have nine digits.
constexpr std::size_t first_number = 917'340'000;
constexpr std::size_t first_line = 100'000'000;
// Far enough apart that the front end marks each.
constexpr std::size_t line_step = 100;
constexpr std::size_t digit_count = 9;

// A library's default argument does, but for those of source_location::current() itself.
bool may_give_callers_line(const Preprocessed& text, std::size_t index) {
  const auto token = [&](std::size_t at) {
    return at < text.tokens.size() ? text.tokens[at].text : "";
  };
  const bool is_current = token(index) == "current" && token(index - 1) == "::" &&
                          is_one_of(token(index - 2), {"source_location", "SourceLocation"});
  if (!is_current && !is_one_of(token(index), {"__builtin_LINE", "__builtin_source_location"})) {
    return false;
  }
  std::size_t start = index;
  while (start > 0 && !is_one_of(token(start - 1), {";", "{", "}"})) {
    --start;
  }
  const auto before = std::span(text.tokens).subspan(start, index - start);
  const auto has = [&](std::string_view word) {
    return std::ranges::contains(before, word, &Preprocessed::Token::text);
  };
  return has("=") && has("(") && (is_current || !has("current"));
}

void require_no_question_of_place(const Preprocessed& text) {
  if (std::ranges::any_of(text.directives, [](const Preprocessed::Directive& directive) {
        return directive.pragma().starts_with("GCC optimize");
      })) {
    throw Unprovable("its code may turn optimisation off");
  }
  for (std::size_t i = 0; i < text.tokens.size(); ++i) {
    const Preprocessed::Token& token = text.tokens[i];
    const bool is_authors = token.origin == TextOrigin::author;
    if (is_authors ? is_one_of(token.text, {"__builtin_LINE", "__builtin_source_location",
                                            "source_location", "SourceLocation"})
                   : may_give_callers_line(text, i)) {
      throw Unprovable("its code asks for its own line");
    }
    if (is_authors && is_one_of(token.text, {"optimize", "__optimize__"})) {
      throw Unprovable("its code may turn optimisation off");
    }
  }
}

// For each token, whether it is inside a body that the host never sees.
std::vector<bool> tokens_of_device_bodies(const Preprocessed& text) {
  const std::vector<Declaration> all = read_declarations(text);
  const DeviceFunctions functions(text, all);
  std::vector<bool> inside(text.tokens.size(), false);
  for (const Declaration& one : all) {
    if (one.body != 0 && text.tokens[one.begin].origin == TextOrigin::author &&
        functions.is_opaque_to_host(one)) {
      for (std::size_t i = one.body + 1; i < one.end; ++i) {
        inside[i] = true;
      }
    }
  }
  return inside;
}

using Table = std::map<std::string, std::size_t, std::less<>>;

std::string translated(std::string_view text, const Table& table,
                       std::set<std::string_view>& found) {
  std::string result;
  std::size_t copied = 0;
  for (std::size_t at = 0; (at = text.find_first_of("0123456789", at)) != std::string_view::npos;) {
    const std::size_t end = std::min(text.find_first_not_of("0123456789", at), text.size());
    const auto entry =
        end - at == digit_count ? table.find(text.substr(at, digit_count)) : table.end();
    if (entry != table.end()) {
      result.append(text.substr(copied, at - copied)) += std::to_string(entry->second);
      found.insert(entry->first);
      copied = end;
    }
    at = end;
  }
  return result.append(text.substr(copied));
}

class Writer {
 public:
  Writer(std::string_view source, std::string& out, Table& numbers, Table& lines)
      : source_(source), text_(source), out_(out), numbers_(numbers), lines_(lines) {}

  void run() {
    require_no_question_of_place(text_);
    const std::vector<bool> hidden = tokens_of_device_bodies(text_);
    const std::vector<LineMarker> places = token_places(source_, text_);
    auto directive = text_.directives.begin();
    for (std::size_t i = 0; i <= hidden.size(); ++i) {
      const bool is_hidden = i < hidden.size() && hidden[i];
      for (; directive != text_.directives.end() && directive->next_token == i; ++directive) {
        write_directive(*directive, is_hidden);
      }
      if (is_hidden && (i + 1 == hidden.size() || !hidden[i + 1])) {
        // A function that never returns lacks no return statement.
        out_ += " for (;;); }";
        last_ = {};
      } else if (!is_hidden && i < hidden.size()) {
        write_token(i, places[i]);
      }
    }
    out_ += '\n';
  }

 private:
  static bool is_projects(const LineMarker& place) {
    return !place.file.starts_with("/opt/kbuild/");
  }

  void write_directive(const Preprocessed::Directive& directive, bool is_hidden) {
    const auto marker = LineMarker::parse(directive.line);
    if (marker ? !out_.empty() : is_hidden && is_attached(directive.pragma())) {
      return;
    }
    out_.append(out_.empty() ? "" : "\n").append(directive.line);
    last_ = {};
  }

  void write_token(std::size_t index, const LineMarker& place) {
    const std::string_view token = text_.tokens[index].text;
    const bool is_same_file = place.file == last_.file && place.is_system == last_.is_system;
    const bool is_same_line = is_same_file && place.line == last_.line;
    if (is_same_line) {
      const std::string_view gap(text_.tokens[index - 1].text.end(), token.begin());
      out_ += gap.contains('\n') ? " " : gap;
    } else if (is_projects(place)) {
      LineMarker numbered = place;
      numbered.line = first_line + (line_step * lines_.size());
      lines_.emplace(std::to_string(numbered.line), place.line);
      out_ += '\n' + numbered.text();
    } else {
      out_ += is_same_file && place.line == last_.line + 1 ? "\n" : '\n' + place.text();
    }
    last_ = token.contains('\n') ? LineMarker{} : place;
    const auto number = is_projects(place) ? line_number_in(text_, index, place) : std::nullopt;
    if (number) {
      const std::string stand_in = std::to_string(first_number + numbers_.size());
      numbers_.emplace(stand_in, *number);
      out_ += token.starts_with('"') ? '"' + stand_in + '"' : stand_in;
    } else {
      out_ += token;
    }
  }

  std::string_view source_;
  Preprocessed text_;
  std::string& out_;
  Table& numbers_;
  Table& lines_;
  LineMarker last_;
};

}  // namespace

PlacelessText::PlacelessText(std::string_view preprocessed) {
  Writer(preprocessed, text_, numbers_, lines_).run();
  std::set<std::string_view> clashes;
  translated(preprocessed, numbers_, clashes);
  if (!clashes.empty()) {
    throw Unprovable("it spells one of the numbers that stand for its lines");
  }
}

std::optional<std::string> PlacelessText::with_line_numbers(std::string_view code) const {
  std::set<std::string_view> found;
  std::string result = translated(code, numbers_, found);
  return found.size() == numbers_.size() ? std::optional(std::move(result)) : std::nullopt;
}

std::string PlacelessText::with_places(std::string_view messages) const {
  std::set<std::string_view> found;
  return translated(translated(messages, numbers_, found), lines_, found);
}

}  // namespace kbuild
