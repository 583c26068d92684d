#pragma once

#include "platform/machine.hpp"
#include "support/text.hpp"

namespace kbuild {

// Takes out of `flags` the options that choose the host's instruction set, also those that a GPU
// compiler hands on, and gives them as GCC takes them.
Strings extract_cpu_flags(const Machine& machine, Strings& flags);

}  // namespace kbuild
