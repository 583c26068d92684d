#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "support/error.hpp"
#include "support/process.hpp"

namespace kbuild {

struct Mount {
  fs::path host;
  std::string inside;
  bool writable = false;
  bool is_pinned = false;  // Its programs are the catalog's or the user's, and not a project's.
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

  virtual bool is_sandbox() const { return true; }

  // What this host keeps the runner from enforcing, as a clause. Empty if there is nothing.
  virtual std::string shortfall() { return ""; }

  // Throws unless a project's own script can be confined, or the user has asked for no sandbox.
  virtual void require_fit_for(const std::string& /*script*/) {}

  // Throws, with the cause and its remedy, if this host cannot run containers. Needs no toolchain.
  virtual void require_usable() = 0;

  virtual ProcessResult run(const Container& container, const std::stop_token& stop,
                            const ProcessTick& on_tick) = 0;
};

// A runner that is tried out once, when it is first needed.
class ProbedRunner : public Runner {
 public:
  void require_usable() final {
    std::call_once(probed_, [this] {
      try {
        probe();
      } catch (const Error& error) {
        failure_.emplace(error);
      }
    });
    if (failure_) {
      throw Error(*failure_);
    }
  }

 private:
  virtual void probe() = 0;

  std::once_flag probed_;
  std::optional<Error> failure_;
};

// There may be no toolchain yet, and so nothing to run. But a runner fails to find this container's
// command only after it has set up every namespace and each kind of mount.
inline Container probe_container(const fs::path& folder) {
  return {.mounts = {{.host = folder, .inside = "/input"},
                     {.host = folder, .inside = "/output", .writable = true}},
          .links = {{"/link", "/input"}},
          .argv = {"/kbuild-probe"}};
}

}  // namespace kbuild
