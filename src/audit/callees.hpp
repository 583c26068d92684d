#pragma once

#include "backend/image_code.hpp"

namespace kbuild {

// The functions that stay apart from a kernel: under ROCm, or with relocatable device code. An
// image records no spills for them.
struct Callees {
  bool exist = false;
  // The bytes of those that it can call only through a pointer. Its stack leaves theirs out too.
  std::uint64_t size_behind_pointers = 0;
};

Callees callees_of(const ImageCode& image, const KernelCode& kernel);

// The kernel's figures, with unknown spills if a callee may have some. The parts stay its own.
KernelResources with_callees(KernelResources kernel, const Callees& callees);

}  // namespace kbuild
