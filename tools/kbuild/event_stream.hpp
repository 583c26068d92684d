#pragma once

#include <functional>
#include <map>
#include <mutex>

#include "support/json.hpp"
#include "support/redactor.hpp"
#include "support/reporter.hpp"

namespace kbuild {

// Progress for the Python package: one JSON object on each line of standard output, with one key.
// That is "status", "note", "warning", "error" or "result".
class EventStream final : public Reporter {
 public:
  using Rewrite = std::function<std::string(const std::string&)>;
  using Advise = std::function<Error(const Error&)>;

  explicit EventStream(const Environment& environment) : redact_(environment) {}

  // Call these before any other thread reports. An error names a line in `project` if it can.
  void blame_lines_in(std::string project) { project_ = std::move(project); }
  void rewrite_with(Rewrite rewrite) { rewrite_ = std::move(rewrite); }
  void advise_with(Advise advise) { advise_ = std::move(advise); }

  void result(const Json& value);
  bool has_reported_error() const { return has_reported_error_; }

  void notice(const std::string& text) override;
  void warning(const std::string& text) override;
  void error(const Error& error) override;
  std::string phase(const std::string& text) override;
  void expect(std::size_t tasks) override;
  TaskId start(const std::string& label) override;
  void transferred(TaskId task, std::uint64_t bytes, std::uint64_t total) override;
  void finish(TaskId task, Outcome outcome, const std::string& output) override;

 private:
  // These need the mutex held.
  void send(const char* key, const Json& value) const;
  void send_status(const std::string& suffix = {});

  Redactor redact_;
  std::mutex mutex_;
  std::string project_;
  Rewrite rewrite_ = std::identity();
  Advise advise_ = std::identity();
  std::map<TaskId, std::string> running_;
  TaskId next_task_ = 0;
  std::size_t expected_ = 0;
  std::size_t finished_ = 0;
  std::string phase_;
  std::string status_;
  bool has_reported_error_ = false;
};

}  // namespace kbuild
