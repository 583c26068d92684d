#include "event_stream.hpp"

#include <fmt/format.h>

#include <cstdio>
#include <utility>

#include "compile/diagnostics.hpp"
#include "support/text.hpp"

namespace kbuild {
namespace {

// "FILE:LINE" of the first error, or of the author's code that led a library's template to it.
std::string blamed_place(const std::string& printed, const std::string& project) {
  Strings lines{first_error(printed)};
  std::ranges::copy_if(split(printed, "\n"), std::back_inserter(lines), [](const auto& line) {
    return line.contains("required from here") || line.contains("requested here") ||
           line.contains(" at line ");
  });
  for (const std::string& line : lines) {
    if (const auto told = match(line, ".* at line ([0-9]+) of (.*[^ ]) *");
        told && told->back().starts_with(project)) {
      return told->back() + ":" + told->front();
    }
    if (const auto place = line.starts_with(project)
                               ? match(line.substr(project.size()), "([^:(]*)[:(]([0-9]+)[:)].*")
                               : std::nullopt) {
      return project + join(*place, ":");
    }
  }
  return {};
}

void print_event(const char* key, const Json& value) {
  fmt::print("{}\n", Json{{key, value}}.dump(-1, ' ', false, Json::error_handler_t::replace));
  static_cast<void>(std::fflush(stdout));
}

}  // namespace

void EventStream::send(const char* key, const Json& value) const {
  print_event(key, with_strings(value, std::cref(redact_)));
}

void EventStream::send_status(const std::string& suffix) {
  const std::string status =
      running_.empty() ? phase_
                       : fmt::format("[{}/{}] {}{}", finished_, expected_,
                                     split(running_.begin()->second, "[").front(), suffix);
  if (std::exchange(status_, status) != status) {
    send("status", trim(status));
  }
}

void EventStream::result(const Json& value) {
  const std::scoped_lock lock(mutex_);
  // It is no message: the caller opens its paths.
  print_event("result", value);
}

void EventStream::notice(const std::string& text) {
  const std::scoped_lock lock(mutex_);
  // The findings that fail a build come as a notice, and so does the answer to --lineinfo.
  const bool matters = text.contains(": error: ") || text.contains(" to find the sources");
  send(matters ? "warning" : "note", rewrite_(text));
}

void EventStream::warning(const std::string& text) {
  const std::scoped_lock lock(mutex_);
  send("warning", "warning: " + rewrite_(text));
}

void EventStream::error(const Error& error) {
  const std::scoped_lock lock(mutex_);
  const Error advised = advise_(error);
  ErrorParts parts = advised.parts();
  const bool is_from_tool = parts.detail.starts_with("$ ");
  if (is_from_tool) {
    const std::size_t end = parts.detail.find('\n');
    send("note", rewrite_(parts.detail.substr(0, end)));
    parts.detail.erase(0, end + 1);
  }
  const std::string place = parts.where
                                ? fmt::format("{}:{}", parts.where->source->path, parts.where->line)
                                : blamed_place(parts.detail, project_);
  send("error", {{"text", trim(rewrite_(describe(Error(advised.what(), parts))))},
                 {"place", rewrite_(place)},
                 {"is_from_compiler", is_from_tool},
                 {"is_usage", dynamic_cast<const UsageError*>(&error) != nullptr}});
  has_reported_error_ = true;
}

std::string EventStream::phase(const std::string& text) {
  const std::scoped_lock lock(mutex_);
  std::string outer = std::exchange(phase_, text);
  send_status();
  return outer;
}

void EventStream::expect(std::size_t tasks) {
  const std::scoped_lock lock(mutex_);
  expected_ += tasks;
}

Reporter::TaskId EventStream::start(const std::string& label) {
  const std::scoped_lock lock(mutex_);
  running_.emplace(next_task_, project_.empty() ? label : replace_all(label, project_, ""));
  send_status();
  return next_task_++;
}

void EventStream::transferred(TaskId task, std::uint64_t bytes, std::uint64_t total) {
  const std::scoped_lock lock(mutex_);
  if (task == running_.begin()->first) {
    send_status(total > 0 ? fmt::format(": {}% of {}", bytes * 100 / total, format_bytes(total))
                          : ": " + format_bytes(bytes));
  }
}

void EventStream::finish(TaskId task, Outcome outcome, const std::string& output) {
  const std::scoped_lock lock(mutex_);
  const std::string label = running_.extract(task).mapped();
  ++finished_;
  if (outcome == Outcome::done) {
    send("note", fmt::format("[{}/{}] {}", finished_, expected_, label));
  }
  if (!output.empty()) {
    send(outcome == Outcome::cached ? "note" : "warning", trim(rewrite_(output)));
  }
  send_status();
}

}  // namespace kbuild
