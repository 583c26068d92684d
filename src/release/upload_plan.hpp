#pragma once

#include <vector>

#include "release/published_branch.hpp"

namespace kbuild {

// What is to change on one branch. No step may be split between commits.
struct BranchPlan {
  PublishedBranch branch;
  std::vector<Changes> steps;
  std::size_t unchanged = 0;

  Changes total() const;
};

// One step for each variant that differs or is deleted, after one that removes what was inherited.
BranchPlan plan_variants(const ReleaseTree& tree, PublishedBranch branch,
                         const std::string& release);

// `plan` must be for main.
void plan_card(const ReleaseTree& tree, BranchPlan& plan);

}  // namespace kbuild
