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

// One step for each variant that differs, after one that removes what was inherited.
BranchPlan plan_variants(const ReleaseTree& tree, PublishedBranch branch);

// `plan` must be for main.
void plan_card(const ReleaseTree& tree, BranchPlan& plan);

// Joins steps into as few commits as stay small enough for the Hub to take in good time.
std::vector<Changes> pack_commits(const std::vector<Changes>& steps,
                                  const std::set<std::string>& large);

}  // namespace kbuild
