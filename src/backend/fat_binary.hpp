#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "spec/gpu_arch.hpp"

namespace kbuild {

// The code of one source file for one architecture. For PTX, `arch` has +PTX.
struct DeviceImage {
  GpuArch arch;
  std::uint64_t size = 0;
};

using DeviceImages = std::vector<DeviceImage>;

// Each takes a library's whole section, which holds one fat binary per source file.
DeviceImages read_cuda_images(std::string_view section);
DeviceImages read_hip_images(std::string_view section);

GpuArchs archs_of(const DeviceImages& images);

}  // namespace kbuild
