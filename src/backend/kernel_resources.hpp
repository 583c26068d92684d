#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "support/elf.hpp"

namespace kbuild {

// What one kernel takes of a GPU. Sizes are in bytes.
struct KernelResources {
  std::string name;  // Mangled.
  std::uint64_t registers = 0;
  std::uint64_t shared = 0;  // The static part, for each block.
  std::uint64_t stack = 0;   // For each thread: spills and local arrays.
  // Spilled registers. A cubin does not record them apart from the stack.
  std::optional<std::uint64_t> spills;
};

std::vector<KernelResources> read_cuda_kernels(const ElfFile& cubin);
std::vector<KernelResources> read_hip_kernels(const ElfFile& code_object);

}  // namespace kbuild
