#pragma once

#include "backend/device_image.hpp"

namespace kbuild {

DeviceImages read_hip_images(std::string_view section);
std::vector<KernelResources> read_hip_kernels(const ElfFile& code_object);

// Those that call through a pointer, or recurse. read_hip_kernels must have taken the object.
Strings kernels_with_dynamic_stack(const ElfFile& code_object);

}  // namespace kbuild
