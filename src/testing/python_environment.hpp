#pragma once

#include "spec/project.hpp"
#include "toolchain/host.hpp"
#include "variant/runtime.hpp"

namespace kbuild {

// Asks an interpreter about its Torch.
Runtime inspect_python(const Host& host, const fs::path& python);

// The Torch that test_environment would install for the variant.
Runtime installable_runtime(const Variant& variant, const Catalog& catalog);

// The interpreter of an environment in the store that has the variant's Torch, the kernels client,
// pytest and what the project depends on. It is installed on first use.
fs::path test_environment(const Host& host, const Project& project, const Variant& variant,
                          const Catalog& catalog, bool offline);

}  // namespace kbuild
