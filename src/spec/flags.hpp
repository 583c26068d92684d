#pragma once

#include "spec/spec.hpp"

namespace kbuild {

inline constexpr const char* openmp_advice =
    "HIP sources have no OpenMP runtime; move the parallel loops to a .cpp file, and -fopenmp to "
    "cxx-flags";

// Throws at -march=native and its like.
void require_portable_flag(const Entry& flag);

// Whether the entry after it is meant for another program, such as ptxas.
bool forwards_next_flag(const std::string& flag);

// Whether GPU sources with these flags leave their device code for a device link.
bool asks_for_device_link(const Strings& gpu_flags);

// What is amiss in a table's flags, each at its entry. None of it stops a build, since projects
// with such flags may well build and work.
std::vector<Entry> flag_remarks(const Component& component);

}  // namespace kbuild
