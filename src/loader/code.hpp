#pragma once

#include "loader/runtime.hpp"

namespace kbuild::guest {

// Where there is no filter, the second byte of libc's `syscall` instructions becomes this. The
// result is no instruction at all, so it raises SIGILL.
inline constexpr unsigned char syscall_prefix = 0x0f;
inline constexpr unsigned char patched_opcode = 0x04;

// Like mmap. Code must be allowed to run, and is patched if it has to be.
long map_memory(const Arguments& arguments);

}  // namespace kbuild::guest
