#pragma once

#include <atomic>
#include <chrono>
#include <map>
#include <mutex>
#include <optional>

#include "store/store.hpp"

namespace kbuild {

// Spares a build most checks of a seal, each of which looks at thousands of files: one check holds
// until inotify reports a change in the layer. Safe to call from any thread.
class LayerGuard {
 public:
  LayerState check(const Digest& layer, const LayerSeal& seal);

 private:
  using Clock = std::chrono::steady_clock;

  struct Checked {
    std::mutex checking;  // It guards the next two, so that layers are checked side by side.
    std::optional<Digest> stamp;
    Clock::time_point holds_until;
    std::atomic<bool> has_changed = false;
    std::atomic<std::uint64_t> additions = 0;
  };

  Checked& entry_for(const Digest& layer);
  void watch(const fs::path& folder, Checked& checked);
  void read_events();
  void distrust_all();

  std::mutex mutex_;
  Descriptor events_;  // Opened on first use, and closed if it cannot serve.
  std::map<Digest, Checked> layers_;
  std::map<int, Checked*> by_watch_;
};

}  // namespace kbuild
