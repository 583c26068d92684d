#pragma once

#include <string>

namespace kbuild {

// "9.0" for "9", and "9.0a" for CMake's "90a". Any other text comes back as it is.
std::string as_capability(const std::string& typed);

}  // namespace kbuild
