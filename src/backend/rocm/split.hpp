#pragma once

#include "backend/split_compile.hpp"

namespace kbuild {

std::unique_ptr<CompileMethod> split_hip_call(SplitCompile& compile);

}  // namespace kbuild
