#pragma once

#include <optional>

#include "loader/runtime.hpp"

namespace kbuild::guest {

// Carries out a call on the sandbox's paths. Nothing for a call that is not about files.
std::optional<long> file_call(long number, const Arguments& arguments);

}  // namespace kbuild::guest
