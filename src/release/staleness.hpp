#pragma once

#include "audit/finding.hpp"
#include "release/release_tree.hpp"

namespace kbuild {

// A warning for each of `variants` that names the files which differ in the project beside
// `folder`, or a note if the variant records no sources. Nothing if there is no such project.
Findings check_staleness(const fs::path& folder, const std::vector<fs::path>& variants);

// The folder of the project that a built tree stands in, such as the parent of build/.
std::optional<fs::path> project_beside(const fs::path& folder);

// Refuses the variants that are stale against the tree's project, if it has one.
void refuse_stale(const ReleaseTree& tree, Gate& gate, Reporter& reporter);

}  // namespace kbuild
