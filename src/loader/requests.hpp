#pragma once

#include "loader/runtime.hpp"

namespace kbuild::guest {

// Waits for the supervisor's answer. For Service::open_own that is a descriptor, which is closed on
// exec.
long ask_supervisor(const Request& request, const char* path = "", const char* other_path = "");

}  // namespace kbuild::guest
