#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <map>
#include <mutex>
#include <vector>

namespace kbuild {

// Measures a running process together with its descendants. Safe to call from any thread.
class MemoryMeter {
 public:
  struct Reading {
    std::uint64_t in_use = 0;        // By all of them, less the files that they map and so share.
    std::uint64_t largest_peak = 0;  // Of any one.
  };

  Reading measure(pid_t process);

 private:
  std::vector<pid_t> with_descendants(pid_t process);

  // Not every kernel lists a process's children, so all callers share one list of parents.
  std::mutex mutex_;
  std::chrono::steady_clock::time_point listed_;
  std::map<pid_t, pid_t> parents_;
  std::multimap<pid_t, pid_t> children_;
};

}  // namespace kbuild
