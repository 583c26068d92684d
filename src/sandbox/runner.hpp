#pragma once

#include <functional>
#include <map>
#include <stop_token>
#include <string>
#include <vector>

#include "support/process.hpp"

namespace kbuild {

struct Mount {
  fs::path host;
  std::string inside;
  bool writable = false;
};

// All that a sandboxed command can see. There is no network.
struct Container {
  std::vector<Mount> mounts;  // A later mount may lie within an earlier one.
  std::map<std::string, std::string> links;
  Environment environment;
  std::string working_folder = "/";
  Strings argv;
  bool interactive = false;
};

class Runner {
 public:
  virtual ~Runner() = default;

  // As --runner takes it.
  virtual std::string name() = 0;

  // Throws, with the cause and its remedy, if this host cannot run containers. Needs no toolchain.
  virtual void require_usable() = 0;

  virtual ProcessResult run(const Container& container, const std::stop_token& stop,
                            const std::function<void()>& on_tick) = 0;
};

}  // namespace kbuild
