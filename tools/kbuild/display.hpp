#pragma once

#include <chrono>
#include <condition_variable>
#include <map>
#include <mutex>
#include <thread>

#include "store/store.hpp"
#include "support/redactor.hpp"
#include "support/reporter.hpp"

namespace kbuild {

// Shows progress on standard error. On a terminal the running tasks and their timers stay below
// the scrolling text; in a pipe there are only plain lines, and one more after a long silence.
class Display final : public Reporter {
 public:
  Display(bool live, const Redactor& redact);
  Display(Display&&) = delete;
  ~Display() override;

  // A write can fail anywhere, and only here is it known whether its file is the store's or the
  // cache's.
  void advise_on(const StorePaths& paths, bool is_on_node) {
    paths_ = paths;
    is_on_node_ = is_on_node;
  }
  Error with_advice(const Error& error) const;

  void notice(const std::string& text) override;
  void warning(const std::string& text) override;
  void error(const Error& error) override;
  std::string phase(const std::string& text) override;
  void expect(std::size_t tasks) override;
  void estimate(double seconds_left) override;
  TaskId start(const std::string& label) override;
  void transferred(TaskId task, std::uint64_t bytes, std::uint64_t total) override;
  void finish(TaskId task, Outcome outcome, const std::string& output) override;

 private:
  using Clock = std::chrono::steady_clock;

  struct Task {
    std::string label;
    Clock::time_point started;
    std::string transfer;
  };

  // These need the mutex held.
  std::string time_left() const;
  void write(const std::string& text);
  std::string status_block() const;
  std::string sign_of_life() const;

  bool live_;
  const Redactor& redact_;
  std::optional<StorePaths> paths_;
  bool is_on_node_ = false;
  std::mutex mutex_;
  std::map<TaskId, Task> running_;
  TaskId next_task_ = 0;
  std::size_t expected_ = 0;
  std::size_t finished_ = 0;
  Clock::time_point expected_end_;
  std::size_t lines_drawn_ = 0;
  std::string phase_;
  Clock::time_point last_sign_ = Clock::now();
  std::condition_variable_any tick_;
  std::jthread ticker_;
};

}  // namespace kbuild
