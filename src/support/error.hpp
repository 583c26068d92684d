#pragma once

#include <chrono>
#include <cstddef>
#include <filesystem>
#include <memory>
#include <optional>
#include <stdexcept>
#include <stop_token>
#include <string>
#include <string_view>

namespace kbuild {

struct SourceText {
  std::string path;
  std::string text;
};

// Lines and columns count from 1; columns count characters, not bytes.
struct Location {
  std::shared_ptr<const SourceText> source;
  std::size_t line = 1;
  std::size_t column = 1;
};

struct ErrorParts {
  std::optional<Location> where;
  std::string detail;  // Quoted material, such as a command and its output.
  std::string hint;    // What to do next.
};

// The one error convention: every failure is thrown as an Error and formatted once, at the top.
class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& message, ErrorParts parts = {});

  const ErrorParts& parts() const { return *parts_; }

 private:
  std::shared_ptr<const ErrorParts> parts_;
};

class UsageError : public Error {
 public:
  using Error::Error;
};

class Interrupted : public Error {
 public:
  Interrupted() : Error("interrupted") {}
};

inline void throw_if_stopped(const std::stop_token& stop) {
  if (stop.stop_requested()) {
    throw Interrupted();
  }
}

// Throws Interrupted as soon as a stop is requested.
void pause_for(std::chrono::milliseconds wait, const std::stop_token& stop);

// "<file>:<line>: <text>", for a warning.
std::string at_place(const Location& where, std::string_view text);

// "<what>: <the text of errno>".
Error errno_error(std::string_view what);

// Names the one of its two paths that is at fault.
Error error_of(const std::filesystem::filesystem_error& failure);

// The message, then the place with a caret, the detail and the hint.
std::string describe(const Error& error);

}  // namespace kbuild
