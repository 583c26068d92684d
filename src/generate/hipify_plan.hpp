#pragma once

#include <set>

#include "generate/compile_groups.hpp"
#include "support/include_graph.hpp"

namespace kbuild {

// What becomes of the files of the tables that list CUDA sources for ROCm.
struct HipifyPlan {
  std::set<std::string> converted;  // Code that those sources may read. The rest is only copied.
  // Sources that may be portable already. Each is tried as it is written, before its converted
  // copy.
  std::set<std::string> tried_as_written;
};

HipifyPlan plan_hipify(const std::vector<CompileGroup>& groups, const IncludeGraph& graph);

}  // namespace kbuild
