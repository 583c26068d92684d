#pragma once

#include "exec/loop.hpp"
#include "exec/stager.hpp"
#include "sandbox/read_tracker.hpp"
#include "store/remote_cache.hpp"
#include "support/memory_meter.hpp"
#include "toolchain/host.hpp"

namespace kbuild {

// Runs each action in a sandbox of its own on this machine, and keeps results in the caches.
class LocalStrategy final : public Strategy {
 public:
  struct Options {
    bool reads_cache = true;
    RemoteCache* remote = nullptr;
  };

  LocalStrategy(const Host& host, Options options)
      : host_(host), options_(options), stager_(host.store) {}

  std::optional<ActionResult> find(const Action& action) override;
  ActionResult execute(const Action& action, Execution& execution) override;
  void record(const Action& action, const ActionResult& result) override;
  std::optional<std::string> shared_name(const Action& action) const override;
  std::size_t parallel_look_ups() const override;

 private:
  Container container_for(const Action& action, std::size_t threads, const fs::path& scratch) const;
  Strings inputs_read(const Action& action, ReadTracker::Watch& watch);
  FileSet collect_outputs(const Action& action, const fs::path& scratch) const;

  const Host& host_;
  Options options_;
  std::size_t cores_ = available_cores();
  Stager stager_;
  ReadTracker tracker_;
  MemoryMeter meter_;
  std::once_flag warned_of_reads_;
};

// For an action that is no part of a build.
ActionResult run_action(const Host& host, Action action);

}  // namespace kbuild
