#pragma once

#include <linux/filter.h>

#include <vector>

namespace kbuild::supervisor {

// A seccomp filter that allows only the listed system calls, and traps those that the loader
// translates. With `pinned_only`, the loader also decides which files are mapped as code.
std::vector<sock_filter> filter_for(bool pinned_only);

}  // namespace kbuild::supervisor
