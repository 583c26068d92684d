#pragma once

#include "support/reporter.hpp"

namespace kbuild {

class SilentReporter : public Reporter {
 public:
  void notice(const std::string& /*text*/) override {}
  void warning(const std::string& /*text*/) override {}
  void error(const Error& /*error*/) override {}
  void expect(std::size_t /*tasks*/) override {}
  TaskId start(const std::string& /*label*/) override { return 0; }
  void transferred(TaskId /*task*/, std::uint64_t /*bytes*/, std::uint64_t /*total*/) override {}
  void finish(TaskId /*task*/, Outcome /*outcome*/, const std::string& /*output*/) override {}
};

}  // namespace kbuild
