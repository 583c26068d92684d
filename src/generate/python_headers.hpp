#pragma once

#include "spec/project.hpp"
#include "variant/variant.hpp"

namespace kbuild {

// Whether a source of a [torch-extension] gets Python's headers. One that does not is compiled
// without them in the sandbox, so its object serves every Python. A wrong "no" is an error about a
// missing header, and never another object.
bool may_include_python(const Project& project, const Variant& variant, const std::string& source,
                        const Strings& flags);

}  // namespace kbuild
