#pragma once

#include "loader/paths.hpp"

namespace kbuild::guest {

// Like execve. The kernel starts the loader anew, and that loads the program.
long execute(const char* path, const char* const* argv, const char* const* environment);

// Where nothing confines a process, says why the code at `place` may not run, and fails.
long require_pinned(const Place& place);

// Whether `program` belongs to the layer with the shell, CMake and Python.
bool is_base_program(std::string_view program);

}  // namespace kbuild::guest
