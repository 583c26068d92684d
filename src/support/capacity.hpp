#pragma once

#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <mutex>

#include "support/files.hpp"

namespace kbuild {

struct Resources {
  std::size_t cores = 1;
  std::uint64_t memory = 0;  // In bytes.
};

// Admits work in order of arrival while it fits. Work that can never fit runs alone.
class Capacity {
 public:
  // Waits until there is room, and holds it.
  class Lease {
   public:
    Lease(Capacity& capacity, Resources wanted);
    Lease(Lease&&) = delete;
    ~Lease();

   private:
    Capacity& capacity_;
    Resources held_;
  };

  explicit Capacity(Resources total) : total_(total), free_(total) {}

  const Resources& total() const { return total_; }

 private:
  Resources total_;
  Resources free_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::uint64_t arrived_ = 0;
  std::uint64_t admitted_ = 0;
};

// What the machine has free, or this process's cgroup if that is less. `root` holds proc and sys.
std::uint64_t available_memory(const fs::path& root = "/");

}  // namespace kbuild
