#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "support/error.hpp"

namespace kbuild {

enum class Outcome : std::uint8_t { done, cached, failed };

// Where the stages send progress. They never print. Safe to call from any thread.
class Reporter {
 public:
  using TaskId = std::size_t;

  virtual ~Reporter() = default;

  virtual void notice(const std::string& text) = 0;
  virtual void warning(const std::string& text) = 0;
  virtual void error(const Error& error) = 0;

  // What goes on while no task runs. Gives what went on before.
  virtual std::string phase(const std::string& /*text*/) { return {}; }

  // Adds to the number of tasks that will finish.
  virtual void expect(std::size_t tasks) = 0;
  virtual void estimate(double /*seconds_left*/) {}
  virtual TaskId start(const std::string& label) = 0;
  virtual void transferred(TaskId task, std::uint64_t bytes, std::uint64_t total) = 0;
  virtual void finish(TaskId task, Outcome outcome, const std::string& output) = 0;
};

class Phase {
 public:
  Phase(Reporter& reporter, const std::string& text)
      : reporter_(reporter), outer_(reporter.phase(text)) {}
  Phase(Phase&&) = delete;
  ~Phase() { reporter_.phase(outer_); }

 private:
  Reporter& reporter_;
  std::string outer_;
};

// A reported task. It counts as failed unless it is finished.
class Activity {
 public:
  Activity(Reporter& reporter, const std::string& label)
      : reporter_(reporter), task_(reporter.start(label)) {}
  Activity(Activity&&) = delete;
  ~Activity() {
    if (!finished_) {
      finish(Outcome::failed);
    }
  }

  void transferred(std::uint64_t bytes, std::uint64_t total) {
    reporter_.transferred(task_, bytes, total);
  }
  void finish(Outcome outcome, const std::string& output = {}) {
    finished_ = true;
    reporter_.finish(task_, outcome, output);
  }

 private:
  Reporter& reporter_;
  Reporter::TaskId task_;
  bool finished_ = false;
};

}  // namespace kbuild
