#pragma once

#include "audit/call_probe.hpp"
#include "audit/finding.hpp"
#include "generate/job.hpp"

namespace kbuild {

// Finds the GPU code that a ROCm build has lost to a test which only CUDA can pass, such as
// `#if __CUDA_ARCH__ >= 530`. `library` is what the job has linked.
Findings check_lost_code(const Project& project, const Job& job, const Blob& library,
                         const BuildLibrary& build);

}  // namespace kbuild
