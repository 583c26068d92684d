#pragma once

#include <map>
#include <optional>
#include <vector>

#include "audit/coverage.hpp"
#include "backend/backend.hpp"

namespace kbuild {

// All of a library's machine code, or PTX, for one architecture.
struct ArchCode {
  std::uint64_t size = 0;
  std::uint64_t stored_size = 0;
  std::vector<KernelResources> kernels;  // None for PTX, which has no registers yet.
};

struct Inspection {
  std::map<GpuArch, ArchCode> code;
  std::vector<GpuSupport> gpus;
  std::optional<CapabilityRange> range;
};

Inspection inspect_library(const fs::path& path);

}  // namespace kbuild
