#pragma once

#include <map>
#include <set>

#include "generate/cmake_project.hpp"
#include "store/action_result.hpp"

namespace kbuild {

// A variant, or one module of a [torch-extension] variant, ready to be built.
struct Job {
  Variant variant;
  Toolchain toolchain;
  CMakeProject cmake;
};

// The places in `jobs` of those that make up each variant.
inline std::vector<std::vector<std::size_t>> jobs_by_variant(const std::vector<Job>& jobs) {
  std::vector<std::vector<std::size_t>> variants;
  for (std::size_t i = 0; i < jobs.size(); ++i) {
    if (i == 0 || jobs[i].variant.name != jobs[i - 1].variant.name) {
      variants.emplace_back();
    }
    variants.back().push_back(i);
  }
  return variants;
}

// One source in one variant.
struct CompileName {
  std::string variant;
  std::string source;

  auto operator<=>(const CompileName&) const = default;
};
using CompileNames = std::set<CompileName>;

using Timings = std::map<CompileName, Cost>;

}  // namespace kbuild
