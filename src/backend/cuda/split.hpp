#pragma once

#include "backend/split_compile.hpp"

namespace kbuild {

std::unique_ptr<CompileMethod> split_nvcc_call(SplitCompile& compile);

}  // namespace kbuild
