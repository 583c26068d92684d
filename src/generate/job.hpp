#pragma once

#include <map>
#include <set>

#include "generate/cmake_project.hpp"
#include "store/action_result.hpp"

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

using Timings = std::map<CompileName, Cost>;

}  // namespace kbuild
