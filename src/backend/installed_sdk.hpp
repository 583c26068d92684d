#pragma once

#include "toolchain/installed_sdk.hpp"

namespace kbuild {

// Looks in `path` and in the places below it where the known installers put an SDK. Runs nothing.
InstalledSdk find_installed_sdk(const fs::path& path);

// For the backends' readers.

// The first file that one of the patterns matches.
fs::path require_any(const fs::path& root, const Strings& patterns);
void add_parts(InstalledSdk& sdk, const fs::path& from, const fs::path& to,
               const Strings& patterns);
std::uint64_t defined_number(const fs::path& header, const std::string& macro);

}  // namespace kbuild
