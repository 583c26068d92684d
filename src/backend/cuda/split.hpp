#pragma once

#include "backend/dev_steps.hpp"
#include "backend/split_compile.hpp"

namespace kbuild {

std::unique_ptr<CompileMethod> split_nvcc_call(SplitCompile& compile);
std::unique_ptr<DevSteps> nvcc_dev_steps(StepRunner& runner);

}  // namespace kbuild
