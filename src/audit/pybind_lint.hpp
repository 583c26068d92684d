#pragma once

#include "audit/finding.hpp"
#include "spec/project.hpp"

namespace kbuild {

// Finds a PYBIND11_MODULE that [torch] is sure to compile, and so to fail on.
Findings check_pybind_binding(const Project& project);

}  // namespace kbuild
