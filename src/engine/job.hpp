#pragma once

#include "generate/cmake_project.hpp"

namespace kbuild {

// A variant, ready to be built.
struct Job {
  Variant variant;
  Toolchain toolchain;
  CMakeProject cmake;
};

}  // namespace kbuild
