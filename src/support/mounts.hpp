#pragma once

#include "support/files.hpp"

namespace kbuild {

// `path`, or the closest folder above it that exists.
fs::path nearest_existing(const fs::path& path);

// Whether the system would run no program, and load no library, from `path`, which need not exist.
bool is_noexec(const fs::path& path);

// Throws if `path` is such a place. `what` says what it holds, and `remedy` how to move that.
void require_exec_mount(const fs::path& path, std::string_view what, std::string_view remedy);

}  // namespace kbuild
