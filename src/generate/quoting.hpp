#pragma once

#include <string>
#include <string_view>

#include "support/text.hpp"

namespace kbuild {

// One quoted CMake argument that expands no variable.
std::string cmake_argument(std::string_view text);

// One argument for target_compile_options that yields exactly these flags. Given singly, CMake
// would drop repeated ones, split at ';' and evaluate "$<...>".
std::string cmake_flags(const Strings& flags);

// Whether CMake and Ninja can carry this as the name of a source file or include folder.
bool cmake_can_name(std::string_view path);

}  // namespace kbuild
