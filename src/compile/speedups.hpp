#pragma once

#include "compile/compile.hpp"

namespace kbuild {

// The methods that are faster than the whole call.

// Runs the steps that the driver lists, side by side and each with its own cache entry.
std::unique_ptr<CompileMethod> in_driver_steps(Compile& compile);

// For --dev. After an edit to device code alone, it keeps the last host object.
std::unique_ptr<CompileMethod> for_development(Compile& compile);
// For --dev, and a C++ source that is no CPU kernel. Null if it has no heavy headers.
std::unique_ptr<CompileMethod> with_pruned_headers(Compile& compile);

// Without Torch's headers there is little to drop. A wrong guess costs only time.
bool may_include_torch(const Compile& compile);
// One with which code that nothing uses can leave a trace, or host code can be device code.
std::optional<std::string> flag_against_pruning(const Strings& argv);

// Lets variants that differ only in their SDK share the object of a C++ source that needs none.
// Null if the build has no other such variant.
std::unique_ptr<CompileMethod> shared_between_variants(Compile& compile);

// A C++ source's command with `mode` in place of -c, and another output. Throws Unprovable.
Strings with_mode(const Strings& call, const Strings& mode, const std::string& output);
// Of a C++ source, with one output. Throws Unprovable.
Action preprocess_whole(const Compile& compile);

// Counts in the history how many compiles in a row have had these includes.
void note_preamble(Compile& compile);
// Precompiles the includes that start the source. Null until they have proved heavy and stable.
std::unique_ptr<CompileMethod> with_precompiled_header(Compile& compile);

// The length of the directives and comments that start `text`, up to its last whole #include.
std::size_t preamble_length(std::string_view text);

}  // namespace kbuild
