#include "support/error.hpp"

#include <fmt/format.h>

#include <cerrno>
#include <system_error>
#include <utility>

#include "support/text.hpp"

namespace kbuild {
namespace {

std::string excerpt(const Location& where) {
  const auto lines = split(where.source->text, "\n", Empty::keep);
  if (where.line > lines.size()) {
    return {};
  }
  std::string line = lines[where.line - 1];
  if (line.ends_with('\r')) {
    line.pop_back();
  }
  constexpr std::size_t longest_line = 500;
  if (line.size() > longest_line) {
    return {};
  }
  // Tabs are repeated so that the caret lines up whatever their width.
  std::string padding;
  for (const char byte : line) {
    if (padding.size() + 1 < where.column && !is_utf8_continuation(byte)) {
      padding += byte == '\t' ? '\t' : ' ';
    }
  }
  return fmt::format("{:5} | {}\n      | {}^\n", where.line, line, padding);
}

}  // namespace

Error::Error(const std::string& message, ErrorParts parts)
    : std::runtime_error(message), parts_(std::make_shared<const ErrorParts>(std::move(parts))) {}

std::string at_place(const Location& where, std::string_view text) {
  return fmt::format("{}:{}: {}", where.source->path, where.line, text);
}

Error errno_error(std::string_view what) {
  return Error(fmt::format("{}: {}", what, std::generic_category().message(errno)));
}

std::string describe(const Error& error) {
  const auto& [where, detail, hint] = error.parts();
  std::string text;
  if (where) {
    text = fmt::format("{}:{}:{}: ", where->source->path, where->line, where->column);
  }
  text += fmt::format("error: {}\n", error.what());
  if (where) {
    text += excerpt(*where);
  }
  if (!detail.empty()) {
    text += detail.ends_with('\n') ? detail : detail + '\n';
  }
  if (!hint.empty()) {
    text += fmt::format("hint: {}\n", hint);
  }
  return text;
}

}  // namespace kbuild
