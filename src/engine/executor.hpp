#pragma once

#include <functional>
#include <mutex>
#include <optional>

#include "engine/action.hpp"
#include "sandbox/read_tracker.hpp"
#include "store/action_cache.hpp"
#include "toolchain/host.hpp"

namespace kbuild {

struct ActionResult {
  FileSet outputs;
  bool cached = false;
  ProcessResult process;  // If it failed, there are no outputs.
};

// Gives an action's outputs: from the cache, or else by running it in a sandbox of its own.
class Executor {
 public:
  Executor(const Host& host, ActionCache& cache, bool read_cache)
      : host_(host), cache_(cache), read_cache_(read_cache) {}

  ActionResult run(const Action& action);

 private:
  void stage(const InputFolder& folder, const fs::path& destination, ReadTracker::Watch& watch);
  fs::path pooled(const std::string& path, const Blob& blob);
  FileSet collect_outputs(const Action& action, const fs::path& scratch) const;

  const Host& host_;
  ActionCache& cache_;
  bool read_cache_;
  ReadTracker tracker_;
  std::mutex pool_mutex_;
  std::optional<TempDir> pool_;  // Each input once; actions get hard links.
};

}  // namespace kbuild
