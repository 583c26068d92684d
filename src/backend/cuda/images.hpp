#pragma once

#include "backend/device_image.hpp"

namespace kbuild {

DeviceImages read_cuda_images(std::string_view section);
DeviceImages read_cuda_library(const ElfFile& library);
std::vector<KernelResources> read_cuda_kernels(const ElfFile& cubin);

}  // namespace kbuild
