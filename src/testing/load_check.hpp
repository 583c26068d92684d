#pragma once

#include "audit/finding.hpp"
#include "testing/python_environment.hpp"

namespace kbuild {

// Imports a built variant through the kernels client, which runs its code outside the sandbox. It
// takes `python` if that is set, and else installs the variant's Torch if PyPI has it.
Findings check_load(const Host& host, const Project& project, const Catalog& catalog,
                    const Variant& variant, const fs::path& folder, fs::path python, bool offline);

}  // namespace kbuild
