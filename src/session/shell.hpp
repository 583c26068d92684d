#pragma once

#include "session/request.hpp"

namespace kbuild {

// Runs `command`, or else bash, in one variant's toolchain, on kbuild's terminal. Gives its status.
int run_in_toolchain(const Host& host, ProjectRequest request, const Strings& command);

}  // namespace kbuild
