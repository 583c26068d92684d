#pragma once

#include <string_view>

#include "audit/finding.hpp"
#include "spec/project.hpp"

namespace kbuild {

// Calls in one CUDA, HIP or C++ text that break under graph capture. It reads tokens and not
// meaning, so it cannot tell whether a call is ever reached.
Findings lint_capture(std::string_view text);

// The same for every file of the binding and of the CUDA and ROCm kernels.
Findings check_capture(const Project& project);

}  // namespace kbuild
