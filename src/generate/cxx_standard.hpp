#pragma once

#include "spec/project.hpp"
#include "variant/variant.hpp"

namespace kbuild {

// Whether `flags` name a standard that this Torch's headers refuse, and the source may include one.
bool needs_newer_standard(const Project& project, const Variant& variant, const std::string& source,
                          const Strings& flags);

// With C++20 in place of each such standard.
Strings with_newer_standard(Strings flags);

}  // namespace kbuild
