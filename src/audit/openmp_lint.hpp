#pragma once

#include "audit/finding.hpp"
#include "spec/project.hpp"

namespace kbuild {

// Finds parallel code that some table compiles without OpenMP, where it runs on one thread.
Findings check_openmp(const Project& project);

}  // namespace kbuild
