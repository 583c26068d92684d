#pragma once

#include <map>
#include <mutex>
#include <optional>

#include "exec/action.hpp"
#include "exec/stager.hpp"
#include "exec/timeline.hpp"
#include "sandbox/read_tracker.hpp"
#include "store/action_cache.hpp"
#include "store/remote_cache.hpp"
#include "support/capacity.hpp"
#include "toolchain/host.hpp"

namespace kbuild {

struct ActionResult {
  FileSet outputs;
  Strings read;  // Those of its inputs that it opened.
  bool cached = false;
  double seconds = 0;
  ProcessResult process;  // If it failed, there are no outputs.
};

bool was_killed(const ProcessResult& process);

// Gives an action's outputs: from the cache, or else by running it in a sandbox of its own, once
// there are cores and memory for it.
class Executor {
 public:
  Executor(const Host& host, ActionCache& cache, bool read_cache, Resources limits = {},
           RemoteCache* remote = nullptr)
      : host_(host),
        cache_(cache),
        remote_(remote),
        read_cache_(read_cache),
        capacity_(limits),
        stager_(host.store) {}

  ActionResult run(const Action& action);

  // The parts of run(), for an action whose outputs are made in steps.
  std::optional<ActionResult> find(const Action& action);
  ActionResult execute(const Action& action);
  void remember(const Action& action, const CacheEntry& entry);

  bool reads_cache() const { return read_cache_; }
  std::size_t parallel_look_ups() const;
  const Resources& limits() const { return capacity_.total(); }
  const Timeline& timeline() const { return timeline_; }

 private:
  std::optional<CacheEntry> find_entry(const Action& action);
  Resources needs_of(const Action& action);
  ActionResult attempt(const Action& action, Resources needs);
  FileSet collect_outputs(const Action& action, const fs::path& scratch);

  const Host& host_;
  ActionCache& cache_;
  RemoteCache* remote_;
  bool read_cache_;
  Capacity capacity_;
  Stager stager_;
  ReadTracker tracker_;
  Timeline timeline_;
  std::mutex mutex_;
  std::map<std::string, std::uint64_t> largest_peaks_;  // By step.
  std::map<Digest, std::weak_ptr<std::mutex>> turns_;
};

}  // namespace kbuild
