#include "lean/preprocessed.hpp"

#include <algorithm>
#include <array>

#include "support/cxx_tokens.hpp"
#include "support/text.hpp"

namespace kbuild {
namespace {

TextOrigin origin_of(std::string_view file) {
  constexpr std::string_view toolchain = "/opt/kbuild/";
  constexpr std::array sdks{"gcc/", "cuda/", "rocm/", "llvm/", "base/"};
  constexpr std::array libraries{"/include/c++/",     "/include/cccl/",     "/include/cuda/",
                                 "/include/cub/",     "/include/thrust/",   "/include/cublas",
                                 "/include/cusparse", "/include/cusolver",  "/include/hipblas",
                                 "/include/rocblas",  "/include/hipsparse", "/include/hipsolver"};
  const std::size_t start = file.find(toolchain);
  if (start == std::string_view::npos) {
    return TextOrigin::author;
  }
  const std::string_view path = file.substr(start + toolchain.size());
  if (path.starts_with("torch/")) {
    return TextOrigin::library;
  }
  if (std::ranges::none_of(sdks, [&](const char* sdk) { return path.starts_with(sdk); })) {
    return TextOrigin::author;
  }
  return std::ranges::any_of(libraries, [&](const char* part) { return path.contains(part); })
             ? TextOrigin::library
             : TextOrigin::runtime;
}

// ">>" stays two tokens, since it usually closes two lists of template arguments.
std::size_t mark_length(std::string_view text) {
  constexpr std::array<std::string_view, 11> marks{
      "<=>", "...", "::", "->", "<<", "<=", ">=", "==", "!=", "&&", "||"};
  const auto* found = std::ranges::find_if(
      marks, [&](std::string_view mark) { return mark[0] == text[0] && text.starts_with(mark); });
  return found == marks.end() ? 1 : found->size();
}

// A listing of macros (-dD) would show the rest of such a string as code, and shift the lines.
void require_one_line(std::string_view text, std::size_t line_length) {
  if (!text.substr(0, line_length).contains("R\"")) {
    return;
  }
  std::size_t at = 0;
  while (at < line_length) {
    at += first_piece(text.substr(at)).length;
  }
  if (at > line_length + 1) {
    throw Unprovable("a macro holds a raw string of several lines");
  }
}

void match_brackets(std::vector<Preprocessed::Token>& tokens) {
  constexpr std::string_view opening = "([{";
  constexpr std::string_view closing = ")]}";
  std::vector<std::size_t> open;
  bool matched = true;
  for (std::size_t i = 0; matched && i < tokens.size(); ++i) {
    const char first = tokens[i].text[0];
    if (first == '(' || first == '[' || first == '{') {
      open.push_back(i);
    } else if (first == ')' || first == ']' || first == '}') {
      matched = !open.empty() && tokens[open.back()].text[0] == opening[closing.find(first)];
      if (matched) {
        tokens[open.back()].closing = static_cast<std::uint32_t>(i);
        open.pop_back();
      }
    }
  }
  if (!matched || !open.empty()) {
    throw Unprovable("its brackets do not match");
  }
}

}  // namespace

std::string_view Preprocessed::Directive::pragma() const {
  constexpr std::string_view keyword = "pragma";
  const std::string_view rest = trim(line.substr(1));
  return rest.starts_with(keyword) ? trim(rest.substr(keyword.size())) : "";
}

std::string_view Preprocessed::Directive::file() const {
  const std::size_t open = line.find_first_not_of("# 0123456789");
  const std::size_t close = line.rfind('"');
  const bool is_marker = open != std::string_view::npos && line[open] == '"' && close > open;
  return is_marker ? line.substr(open + 1, close - open - 1) : "";
}

bool Preprocessed::Directive::marks_prelude() const {
  constexpr std::array names{"<built-in>", "<command-line>", "<command line>", "<prelude>"};
  return contains(names, file());
}

std::string_view Preprocessed::Directive::macro() const {
  if (!line.starts_with("#define ") && !line.starts_with("#undef ")) {
    return "";
  }
  const std::string_view name = line.substr(line.find(' ') + 1);
  return name.substr(0, name.find_first_of(" ("));
}

Preprocessed::Preprocessed(std::string_view text, Brackets brackets) {
  tokens.reserve(text.size() / 4);
  TextOrigin origin = TextOrigin::author;
  bool starts_line = true;
  while (!text.empty()) {
    auto [kind, length] = first_piece(text);
    if (kind == Piece::Kind::blank) {
      starts_line |= text[length - 1] == '\n';
    } else if (starts_line && text[0] == '#') {
      length = std::min(text.find('\n'), text.size());
      require_one_line(text, length);
      directives.push_back({.line = text.substr(0, length), .next_token = tokens.size()});
      if (const std::string_view file = directives.back().file(); !file.empty()) {
        origin = origin_of(file);
        if (directives.back().marks_prelude()) {
          prelude_end = tokens.size();
        }
      }
    } else {
      length = kind == Piece::Kind::mark ? mark_length(text) : length;
      tokens.push_back(
          {.text = text.substr(0, length), .origin = origin, .is_word = kind == Piece::Kind::word});
      starts_line = false;
    }
    text.remove_prefix(length);
  }
  if (brackets == Brackets::matched) {
    match_brackets(tokens);
  }
}

}  // namespace kbuild
