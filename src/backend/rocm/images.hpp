#pragma once

#include "backend/device_image.hpp"

namespace kbuild {

DeviceImages read_hip_images(std::string_view section);
std::vector<KernelResources> read_hip_kernels(const ElfFile& code_object);

}  // namespace kbuild
