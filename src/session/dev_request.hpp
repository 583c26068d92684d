#pragma once

#include "session/request.hpp"
#include "toolchain/host.hpp"

namespace kbuild {

// Without --gpu-arch, a --dev build is for this machine's GPUs.
void aim_at_local_gpu(const Host& host, Selection& selection);

// Keeps the variant for those architectures if there is one, else the local GPU's, else the CPU's,
// else any: its tests may run without a device.
void keep_most_runnable(SelectedVariants& selected, const GpuArchs& requested);

// Throws if the variant would be built for more GPUs than anyone asked for.
void require_chosen_gpu(const Variant& variant, const GpuArchs& requested);

}  // namespace kbuild
