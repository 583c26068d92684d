#include "support/cxx_tokens.hpp"

#include <algorithm>
#include <cctype>
#include <string>

#include "support/text.hpp"

namespace kbuild {
namespace {

bool is_word_byte(char byte) {
  return std::isalnum(static_cast<unsigned char>(byte)) != 0 || byte == '_';
}

std::size_t length_through(std::string_view text, std::string_view end, std::size_t from) {
  const std::size_t at = text.find(end, from);
  return at == std::string_view::npos ? text.size() : at + end.size();
}

// An unclosed one ends with its line, as an apostrophe in an #error does.
std::size_t literal_length(std::string_view text) {
  std::size_t length = 1;
  while (length < text.size() && text[length] != text[0] && text[length] != '\n') {
    length += text[length] == '\\' ? 2U : 1U;
  }
  return std::min(length + 1, text.size());
}

std::size_t word_length(std::string_view text) {
  const bool is_number = std::isdigit(static_cast<unsigned char>(text[0])) != 0;
  std::size_t length = 1;
  while (length < text.size() &&
         (is_word_byte(text[length]) || (is_number && text[length] == '\''))) {
    ++length;
  }
  return length;
}

// `text` starts at the opening quote.
std::size_t raw_literal_length(std::string_view text) {
  const std::size_t open = std::min(text.find('('), text.size());
  return length_through(text, ")" + std::string(text.substr(1, open - 1)) + "\"", open);
}

// The length of what `text` starts with, and its token if it is one.
std::pair<std::size_t, std::string_view> next_piece(std::string_view text) {
  auto [kind, length] = first_piece(text);
  if (kind == Piece::Kind::blank || kind == Piece::Kind::literal) {
    return {length, kind == Piece::Kind::blank ? "" : "\"\""};
  }
  for (const std::string_view mark : {"<<<", ">>>", "->", "::"}) {
    length = text.starts_with(mark) ? mark.size() : length;
  }
  return {length, text.substr(0, length)};
}

// `at` is just after the '#'.
SourceDirective read_directive(std::string_view text, std::size_t start, std::size_t at) {
  SourceDirective directive{.start = start};
  for (bool ended = false; !ended && at < text.size();) {
    auto [kind, length] = first_piece(text.substr(at));
    // A header's name may hold what would start a comment or a literal.
    if (text[at] == '<' && directive.keyword.starts_with("include")) {
      length = std::min(text.find_first_of(">\n", at), text.size()) - at;
    }
    const std::string_view piece = text.substr(at, length);
    at += length;
    ended = piece.ends_with('\n');
    if (kind == Piece::Kind::word && directive.keyword.empty()) {
      directive.keyword = piece;
    } else {
      directive.operand += kind == Piece::Kind::blank ? " " : piece;
    }
  }
  directive.end = at;
  directive.operand = std::string(trim(directive.operand));
  return directive;
}

std::vector<Token> without_disabled_blocks(const std::vector<Token>& tokens) {
  std::vector<Token> kept;
  std::size_t depth = 0;
  const auto text_at = [&](std::size_t i) { return i < tokens.size() ? tokens[i].text : ""; };
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    const std::string_view directive = text_at(i) == "#" ? text_at(i + 1) : "";
    if (depth == 0) {
      depth = directive == "if" && text_at(i + 2) == "0" && text_at(i + 3) != "|" ? 1 : 0;
    } else if (directive.starts_with("if")) {
      ++depth;
    } else if (directive == "endif" || (depth == 1 && directive.starts_with("el"))) {
      --depth;
    }
    if (depth == 0) {
      kept.push_back(tokens[i]);
    }
  }
  return kept;
}

}  // namespace

Piece first_piece(std::string_view text) {
  const auto first = static_cast<unsigned char>(text[0]);
  if (is_word_byte(text[0])) {
    const std::string_view word = text.substr(0, word_length(text));
    const std::string_view rest = text.substr(word.size());
    if (rest.starts_with('"') &&
        (word == "R" || word == "LR" || word == "uR" || word == "UR" || word == "u8R")) {
      return {.kind = Piece::Kind::literal, .length = word.size() + raw_literal_length(rest)};
    }
    return {.kind = std::isdigit(first) != 0 ? Piece::Kind::number : Piece::Kind::word,
            .length = word.size()};
  }
  if (first == '/' && (text.starts_with("//") || text.starts_with("/*"))) {
    return {.length = length_through(text, text[1] == '/' ? "\n" : "*/", 2)};
  }
  if (first == '"' || first == '\'') {
    return {.kind = Piece::Kind::literal, .length = literal_length(text)};
  }
  return {
      .kind = std::isspace(first) != 0 || first == '\\' ? Piece::Kind::blank : Piece::Kind::mark,
      .length = 1};
}

std::size_t find_irregular_line_end(std::string_view text, std::size_t from) {
  const auto ends_line = [&](std::size_t at) {
    return at < text.size() && (text[at] == '\r' || text[at] == '\n');
  };
  for (std::size_t at = from; at < text.size(); ++at) {
    if ((text[at] == '\r' && !text.substr(at).starts_with("\r\n")) ||
        (text[at] == '\\' && ends_line(text.find_first_not_of(" \t", at + 1)))) {
      return at;
    }
  }
  return std::string_view::npos;
}

std::string with_regular_line_ends(std::string_view text) {
  std::string result;
  std::size_t from = 0;
  for (std::size_t at = 0; (at = find_irregular_line_end(text, from)) != std::string_view::npos;) {
    result.append(text.substr(from, at - from)).append(text[at] == '\r' ? "\n" : "");
    const std::size_t end = text.find_first_of("\r\n", at);
    from = end + (text.substr(end).starts_with("\r\n") ? 2 : 1);
  }
  return result.append(text.substr(from));
}

std::vector<SourceDirective> directives_in(std::string_view text) {
  std::vector<SourceDirective> directives;
  // Only these can start or hide one, and most text has few.
  const auto matters = [](char c) {
    return c == '#' || c == '%' || c == '/' || c == '"' || c == '\'';
  };
  for (std::size_t from = 0; from < text.size();) {
    auto at =
        static_cast<std::size_t>(std::ranges::find_if(text.substr(from), matters) - text.begin());
    const std::string_view rest = text.substr(at);
    if (rest.starts_with('#') || rest.starts_with("%:")) {
      from = directives.emplace_back(read_directive(text, at, at + (rest[0] == '#' ? 1 : 2))).end;
      continue;
    }
    // A quote may belong to the word or the number before it.
    while (at > from && is_word_byte(text[at - 1])) {
      --at;
    }
    from = at == text.size() ? at : at + first_piece(text.substr(at)).length;
  }
  return directives;
}

std::vector<Token> cxx_tokens(std::string_view text) {
  std::vector<Token> tokens;
  std::size_t line = 1;
  while (!text.empty()) {
    const auto [length, token] = next_piece(text);
    if (!token.empty()) {
      tokens.push_back({.text = token, .line = line});
    }
    line += static_cast<std::size_t>(std::ranges::count(text.substr(0, length), '\n'));
    text.remove_prefix(length);
  }
  return without_disabled_blocks(tokens);
}

}  // namespace kbuild
