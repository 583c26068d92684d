#pragma once

#include "loader/runtime.hpp"

namespace kbuild::guest {

// Like execve. The kernel starts the loader anew, and that loads the program.
long execute(const char* path, const char* const* argv, const char* const* environment);

}  // namespace kbuild::guest
