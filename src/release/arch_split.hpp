#pragma once

#include "release/release_tree.hpp"

namespace kbuild {

// The GPUs that the variant has code for, each without a suffix.
GpuArchs gpus_of(const BuiltVariant& variant);

// The --gpu-arch that keeps, of each component, the code that this GPU runs in the variant.
GpuArchs archs_serving(const GpuArch& gpu, const std::map<std::string, GpuArchs>& components);

}  // namespace kbuild
