#pragma once

#include "compile/compile.hpp"

namespace kbuild {

// The methods that are faster than the whole call.

// Runs the steps that the driver lists, side by side and each with its own cache entry.
std::unique_ptr<CompileMethod> in_driver_steps(Compile& compile);

// Counts in the history how many compiles in a row have had these includes.
void note_preamble(Compile& compile);
// Precompiles the includes that start the source. Null until they have proved heavy and stable.
std::unique_ptr<CompileMethod> with_precompiled_header(Compile& compile);

// The length of the directives and comments that start `text`, up to its last whole #include.
std::size_t preamble_length(std::string_view text);

}  // namespace kbuild
