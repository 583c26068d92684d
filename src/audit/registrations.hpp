#pragma once

#include "engine/executor.hpp"
#include "spec/project.hpp"

namespace kbuild {

// Whether the Python package may register operators. If not, the check needs no Python.
bool may_register_operators(const Project& project);

// Throws if a decorator registers an operator under a fixed name, which two builds in one process
// would both claim. `python` is any toolchain with the base layer.
void check_registrations(Executor& executor, const Toolchain& python, const Project& project);

}  // namespace kbuild
