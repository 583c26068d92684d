#pragma once

#include <map>
#include <set>

#include "generate/cmake_project.hpp"

namespace kbuild {

// A variant, ready to be built.
struct Job {
  Variant variant;
  Toolchain toolchain;
  CMakeProject cmake;
};

// One source in one variant.
struct CompileName {
  std::string variant;
  std::string source;

  auto operator<=>(const CompileName&) const = default;
};
using CompileNames = std::set<CompileName>;

// Seconds of one core.
using Timings = std::map<CompileName, double>;

}  // namespace kbuild
