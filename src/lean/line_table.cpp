#include "lean/line_table.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "support/text.hpp"

namespace kbuild {
namespace {

constexpr std::size_t number_size = 4;
constexpr std::uint64_t last_line = 1'000'000;

std::optional<std::uint64_t> line_number_in(const Preprocessed& text, std::size_t token,
                                            const LineMarker& place) {
  std::string_view digits = text.at(token);
  if (digits.starts_with('"')) {
    digits = digits.substr(1, digits.size() - 2);
  }
  const auto number = parse_unsigned(digits);
  if (!number || *number > last_line || digits.starts_with('0')) {
    return std::nullopt;
  }
  const std::string_view name = place.file.substr(place.file.rfind('/') + 1);
  // Some of Torch's macros put the name in quotes once more.
  const auto is_file = [&](std::size_t at) {
    return text.at(at).ends_with(fmt::format(R"({}")", name)) ||
           text.at(at).ends_with(fmt::format(R"({}\"")", name));
  };
  std::size_t before = token - 1;
  while (is_one_of(text.at(before), {",", "(", "<", ">", "<<", "static_cast", "uint32_t",
                                     "__func__", "__FUNCTION__", "\":\""})) {
    --before;
  }
  const bool comes_first = text.at(token + 1) == "," && is_file(token + 2);
  return is_file(before) || comes_first ? number : std::nullopt;
}

// Nothing if it has an escape other than the three usual ones.
std::optional<LineLiteral> strings_around(const Preprocessed& text, std::size_t token) {
  LineLiteral literal{.begin = token, .end = token, .is_string = true};
  while (text.at(literal.begin - 1).starts_with('"')) {
    --literal.begin;
  }
  for (literal.end = literal.begin; text.at(literal.end).starts_with('"'); ++literal.end) {
    const std::string_view part = text.at(literal.end);
    for (std::size_t i = 1; i + 1 < part.size(); ++i) {
      const bool is_escape = part[i] == '\\';
      if (is_escape && !std::string_view("\"\\n").contains(part[++i])) {
        return std::nullopt;
      }
      literal.bytes += is_escape && part[i] == 'n' ? '\n' : part[i];
    }
  }
  literal.bytes += '\0';
  return literal;
}

LineLiteral number_at(std::size_t token, std::uint64_t number) {
  LineLiteral literal{.begin = token, .end = token + 1};
  for (std::size_t i = 0; i < number_size; ++i) {
    literal.bytes += static_cast<char>(number >> (8 * i));
  }
  return literal;
}

// Whether a value follows `token` that may initialise a variable, or that is returned.
bool starts_a_value(const Preprocessed& text, std::size_t token) {
  const std::string_view before = text.at(token - 1);
  const bool follows_a_type =
      is_one_of(before, {">", "*", "&"}) ||
      (text.tokens[token - 1].is_word && !is_one_of(before, {"else", "do", "if", "throw", "new"}));
  const bool assigns = text.at(token) == "=" && !is_one_of(before, {"=", "!", "<", ">", "["}) &&
                       text.at(token + 1) != "=";
  return assigns || text.at(token) == "return" ||
         (text.tokens[token].is_word && follows_a_type &&
          is_one_of(text.at(token + 1), {"(", "{", "["}));
}

// Where that value ends. If it is a lambda, its statements count by themselves.
std::size_t end_of_value(const Preprocessed& text, std::size_t token, std::size_t limit) {
  std::size_t first = token + 1;
  while (text.at(first) == "(") {
    ++first;
  }
  if (text.at(first) == "[" && is_one_of(text.at(token), {"=", "return"})) {
    return first;
  }
  while (token < limit && !is_one_of(text.at(token), {";", ")", "}"})) {
    token = is_one_of(text.at(token), {"(", "{"}) ? text.tokens[token].closing + 1 : token + 1;
  }
  return token;
}

// Elsewhere, an entry could turn a constant initialiser into one that runs later. The registrars of
// TORCH_LIBRARY run at load time in any case.
std::size_t start_of_run_time_code(const Preprocessed& text, const Declaration& one) {
  if (one.kind != Declaration::Kind::function || head_has(text, one, {"constexpr", "consteval"})) {
    return one.end;
  }
  if (one.body != 0) {
    return one.body;
  }
  return has_specifier(text, one, {"TorchLibraryInit", "StableTorchLibraryInit"}) ? one.begin
                                                                                  : one.end;
}

std::size_t padded(std::size_t size) {
  return (size + number_size - 1) / number_size * number_size;
}

}  // namespace

std::vector<LineMarker> token_places(std::string_view source, const Preprocessed& text) {
  std::vector<LineMarker> places;
  places.reserve(text.tokens.size());
  LineMarker place;
  const char* counted = source.data();
  auto directive = text.directives.begin();
  for (const Preprocessed::Token& token : text.tokens) {
    for (; directive != text.directives.end() && directive->next_token == places.size();
         ++directive) {
      if (const auto marker = LineMarker::parse(directive->line)) {
        place = *marker;
        counted = directive->line.end() + 1;
      }
    }
    place.line += static_cast<std::size_t>(std::count(counted, token.text.begin(), '\n'));
    counted = token.text.begin();
    places.push_back(place);
  }
  return places;
}

std::vector<LineLiteral> line_literals(const Preprocessed& text, const Declaration& one,
                                       const std::vector<LineMarker>& places) {
  std::vector<LineLiteral> literals;
  for (std::size_t i = start_of_run_time_code(text, one); i < one.end; ++i) {
    i = one.body != 0 && starts_a_value(text, i) ? end_of_value(text, i, one.end - 1) : i;
    const auto number = line_number_in(text, i, places[i]);
    if (!number) {
      continue;
    }
    if (const auto literal =
            text.at(i).starts_with('"') ? strings_around(text, i) : number_at(i, *number)) {
      literals.push_back(*literal);
      i = literal->end - 1;
    }
  }
  return literals;
}

std::string line_entry(std::size_t index, const LineLiteral& literal) {
  return fmt::format("({}::{}{})", literal.is_string ? "" : "+", line_entry_prefix, index);
}

std::string declare_line_table(const std::vector<LineLiteral>& literals) {
  std::string text;
  for (std::size_t i = 0; i < literals.size(); ++i) {
    const std::size_t size = literals[i].bytes.size();
    text += fmt::format(
        R"(__asm__(".pushsection {0},\"a\"\n.balign {1}\n{2}: .zero {3}\n.popsection");)"
        R"( extern "C" __attribute__((visibility("hidden"))) const {4} {2}{5};)"
        "\n",
        line_section, number_size, fmt::format("{}{}", line_entry_prefix, i), padded(size),
        literals[i].is_string ? "char" : "int",
        literals[i].is_string ? fmt::format("[{}]", size) : "");
  }
  return text;
}

std::string line_table_bytes(const std::vector<LineLiteral>& literals) {
  std::string bytes;
  for (const LineLiteral& literal : literals) {
    bytes += literal.bytes;
    bytes.resize(padded(bytes.size()));
  }
  return bytes;
}

}  // namespace kbuild
