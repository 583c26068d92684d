#pragma once

#include <cstdint>

#include "support/files.hpp"

namespace kbuild {

struct Resources {
  std::size_t cores = 1;
  std::uint64_t memory = 0;  // In bytes.
};

// Each is what the machine has free for this process, or what its cgroups allow if that is less.
// `root` holds proc and sys.
std::size_t available_cores(const fs::path& root = "/");
std::uint64_t available_memory(const fs::path& root = "/");

}  // namespace kbuild
