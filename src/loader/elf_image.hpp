#pragma once

#include "loader/runtime.hpp"

namespace kbuild::guest {

// A program in memory, as the kernel would have put it there.
struct ElfImage {
  long base = 0;
  long entry = 0;
  long headers = 0;
  long header_count = 0;
  const char* interpreter = nullptr;
};

// Ends the process if it fails, since the exec that led here cannot be undone.
ElfImage load_elf(const char* path);

}  // namespace kbuild::guest
