#pragma once

#include "toolchain/host.hpp"
#include "toolchain/installed_sdk.hpp"

namespace kbuild {

// Starts the programs of the CUDA or ROCm in `tree` in the sandbox, where the host's libraries are
// not. Gives the catalog's layers that they need for it, and throws if none helps.
Strings check_programs_start(const Host& host, const InstalledSdk& installed, const fs::path& tree);

}  // namespace kbuild
