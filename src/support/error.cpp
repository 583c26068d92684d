#include "support/error.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <condition_variable>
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

Error error_of(const std::filesystem::filesystem_error& failure) {
  // Only a write meets these. A temporary source is gone by now, so looking at it would mislead.
  const bool is_write_fault = contains(std::array{ENOSPC, EDQUOT, EROFS}, failure.code().value());
  const bool source_is_fine =
      !failure.path2().empty() && (is_write_fault || access(failure.path1().c_str(), R_OK) == 0);
  return Error(fmt::format("{}: {}", (source_is_fine ? failure.path2() : failure.path1()).string(),
                           failure.code().message()));
}

void pause_for(std::chrono::milliseconds wait, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, wait, [] { return false; });
  throw_if_stopped(stop);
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
