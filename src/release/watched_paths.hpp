#pragma once

#include "support/files.hpp"
#include "support/text.hpp"

namespace kbuild {

// The paths of the repository at `root` whose changes can alter the builds or tests of the project
// in `folder`: that, the `pipeline`'s files, the settings of git and pytest above it, and whatever
// its links lead to. Empty if that is the whole repository.
Strings watched_paths(const fs::path& root, const fs::path& folder, const Strings& pipeline);

}  // namespace kbuild
