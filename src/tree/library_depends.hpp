#pragma once

#include "spec/project.hpp"

namespace kbuild {

// The vendor's libraries that a variant's files need and that its Torch does not install. Each
// SONAME maps to the requirement for the wheel that has it, such as "nvidia-curand==10.*".
TextTable library_depends(const std::string& variant, const FileSet& files);

}  // namespace kbuild
