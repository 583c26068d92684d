#pragma once

#include "compile/compile.hpp"

// The ways to an object that are faster than the whole call. Each is a compile's first task.
namespace kbuild {

// Runs the steps that the driver lists, side by side and each with its own cache entry.
void compile_cuda_in_steps(Compile& compile);
void compile_hip_in_steps(Compile& compile);

// Precompiles the includes that start the source, once they have proved heavy and stable.
void compile_with_preamble(Compile& compile);

// The length of the directives and comments that start `text`, up to its last whole #include.
std::size_t preamble_length(std::string_view text);

}  // namespace kbuild
