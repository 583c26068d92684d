#pragma once

#include "backend/dev_steps.hpp"
#include "backend/split_compile.hpp"

namespace kbuild {

std::unique_ptr<CompileMethod> split_hip_call(SplitCompile& compile);
std::unique_ptr<DevSteps> hip_dev_steps(StepRunner& runner);

}  // namespace kbuild
