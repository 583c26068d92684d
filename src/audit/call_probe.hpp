#pragma once

#include <functional>
#include <set>

#include "audit/rocm_reading.hpp"

// Only the compiler knows which overload a call means, and which branches are dead. So a probe
// builds the job once more, with a mark in each function, and looks for the marks in the GPU code.
namespace kbuild {

// Gives the job's library from these sources, or nothing if it does not build.
using BuildLibrary = std::function<std::optional<Blob>(const FileSet&)>;

// Of the functions whose bodies start at these offsets, those that a ROCm job's kernels may call.
// If the probe does not build, that is all of them.
std::set<SourceOffset> called_on_the_gpu(const FileSet& sources, std::set<SourceOffset> functions,
                                         const BuildLibrary& build);

}  // namespace kbuild
