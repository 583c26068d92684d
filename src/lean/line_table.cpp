#include "lean/line_table.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <set>
#include <span>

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
  // An operand, as in `size() == 3, __FILE__`, could get a warning that the literal does not.
  const bool comes_first = is_one_of(text.at(token - 1), {"(", ",", "{"}) &&
                           text.at(token + 1) == "," && is_file(token + 2);
  const bool comes_last =
      is_file(before) && (text.at(token).starts_with('"') ||
                          is_one_of(text.at(token + 1), {")", ",", "}", ";", "<<"}));
  return comes_first || comes_last ? number : std::nullopt;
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

std::optional<LineLiteral> line_literal_at(const Preprocessed& text, std::size_t token,
                                           const LineMarker& place) {
  const auto number = line_number_in(text, token, place);
  if (!number) {
    return std::nullopt;
  }
  return text.at(token).starts_with('"') ? strings_around(text, token) : number_at(token, *number);
}

using Names = std::set<std::string_view>;

// The text lacks the toolchain's declarations, so the list has those that its checks call.
Names run_time_functions(const Preprocessed& text, const std::vector<Declaration>& all) {
  Names names{"printf",
              "fprintf",
              "sprintf",
              "snprintf",
              "puts",
              "__assert_fail",
              "torchCheckFail",
              "torchInternalAssertFail",
              "warn",
              "throw_exception",
              "c10_cuda_check_implementation",
              "c10_hip_check_implementation",
              "torch_c10_cuda_check_msg",
              "TVMFFIBacktrace"};
  Names others;
  for (const Declaration& one : all) {
    const bool runs =
        one.kind == Declaration::Kind::function && !head_has(text, one, {"constexpr", "consteval"});
    (runs ? names : others).insert(one.names.begin(), one.names.end());
  }
  std::erase_if(names, [&](std::string_view name) { return others.contains(name); });
  return names;
}

// The end of what starts at `token` and can never be a constant, or else zero.
std::size_t end_of_run_time_expression(const Preprocessed& text, std::size_t token,
                                       const Names& functions) {
  const std::string_view before = text.at(token - 1);
  if (functions.contains(text.at(token)) && text.at(token + 1) == "(") {
    const bool declares =
        text.tokens[token - 1].is_word && !is_one_of(before, {"else", "do", "return"});
    return declares || is_one_of(before, {".", "->"}) ? 0 : text.tokens[token + 1].closing;
  }
  const bool writes =
      is_one_of(text.at(token), {"cout", "cerr", "clog"}) && text.at(token + 1) == "<<";
  if (text.at(token) != "throw" && !writes) {
    return 0;
  }
  while (!is_one_of(text.at(token), {";", ",", ":", ")", "]", "}", ""})) {
    token = std::max<std::size_t>(token, text.tokens[token].closing) + 1;
  }
  return token;
}

// The project's code can tell an entry from a string: by its address, or by an overload for char*.
bool calls_project(const Preprocessed& text, std::size_t begin, std::size_t end, const Names& own) {
  return std::ranges::any_of(std::views::iota(begin, end), [&](std::size_t token) {
    return own.contains(text.at(token)) && is_one_of(text.at(token + 1), {"(", "{", "<"});
  });
}

// Such as a lambda's body, which may have constants of its own.
bool opens_statements(const Preprocessed& text, std::size_t token) {
  return text.at(token) == "{" &&
         std::ranges::contains(
             std::span(text.tokens).subspan(token, text.tokens[token].closing - token), ";",
             &Preprocessed::Token::text);
}

// The registrars of TORCH_LIBRARY look like functions, and run at load time.
bool is_registrar(const Preprocessed& text, const Declaration& one) {
  return one.body == 0 && has_specifier(text, one, {"TorchLibraryInit", "StableTorchLibraryInit"});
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

std::vector<LineLiteral> line_literals(const Preprocessed& text,
                                       const std::vector<Declaration>& all,
                                       const std::vector<LineMarker>& places) {
  const Names functions = run_time_functions(text, all);
  Names own;
  for (const Declaration& one : all) {
    own.insert(one.names.begin(), one.names.end());
  }
  std::vector<LineLiteral> literals;
  for (const Declaration& one : all) {
    if (one.kind != Declaration::Kind::function ||
        head_has(text, one, {"constexpr", "consteval"})) {
      continue;
    }
    std::size_t run_time_begin = one.begin;
    std::size_t run_time_end = is_registrar(text, one) ? one.end : 0;
    for (std::size_t i = run_time_end != 0 ? one.begin : head_end(one); i < one.end; ++i) {
      if (i >= run_time_end || opens_statements(text, i)) {
        run_time_begin = i;
        run_time_end = end_of_run_time_expression(text, i, functions);
      } else if (const auto literal = line_literal_at(text, i, places[i]);
                 literal && !(literal->is_string && calls_project(text, run_time_begin, i, own))) {
        literals.push_back(*literal);
        i = literal->end - 1;
      }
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
