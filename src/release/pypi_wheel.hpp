#pragma once

#include "release/wheel.hpp"

namespace kbuild {

inline constexpr std::uint64_t pypi_size_limit = 100ULL * 1024 * 1024;

// A wheel that holds all the variants that match one of `patterns`, or all, and picks one on
// import. For a [torch-extension], one for each Python. Throws if PyPI would refuse them.
std::vector<Wheel> pypi_wheels(const ReleaseTree& tree, const Strings& patterns,
                               const std::string& version);

}  // namespace kbuild
