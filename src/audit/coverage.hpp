#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "backend/backend.hpp"

namespace kbuild {

enum class Support : std::uint8_t { none, partial, full };

struct GpuSupport {
  GpuArch gpu;
  Strings products;
  Support support = Support::none;  // Partial: only some source files have code for it.
  bool needs_jit = false;           // Some of that code is PTX, which the driver must compile.
};

// Every known GPU of the images' backends, oldest first.
std::vector<GpuSupport> supported_gpus(const DeviceImages& images);

// What to give the client's CUDAProperties or ROCMProperties.
struct CapabilityRange {
  std::uint64_t min = 0;
  std::optional<std::uint64_t> max;  // None if PTX serves all later GPUs.
  Strings wrongly_admitted;          // GPUs within it that the library cannot wholly serve.
};

// Nothing if no GPU is wholly served.
std::optional<CapabilityRange> capability_range(const DeviceImages& images);

}  // namespace kbuild
