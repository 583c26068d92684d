#pragma once

#include "loader/runtime.hpp"

namespace kbuild::guest {

// Waits for the supervisor's answer. If that is a descriptor, it is closed on exec.
long ask_supervisor(const Request& request, const char* path = "", const char* other_path = "");

// Has this process, as it now is, end with the supervisor.
void renew_lifeline();

}  // namespace kbuild::guest
