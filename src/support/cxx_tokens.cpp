#include "support/cxx_tokens.hpp"

#include <algorithm>
#include <cctype>
#include <string>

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
