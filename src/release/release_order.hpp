#pragma once

#include "release/published_branch.hpp"

namespace kbuild {

// Throws a UsageError unless `release` is a final version, such as 1.2.0 or 1.2.0.post1.
void require_final_version(const std::string& release);

// The file by which a branch remembers its release. Empty if `release` is.
FileSet release_record(const std::string& branch, const std::string& release);

// False if the branch has had a higher release, and so must stay as it is. Refuses other code
// under the number that it has.
bool admits_release(HubRepository& repository, const PublishedBranch& branch,
                    const ReleaseTree& tree, const std::string& release, Gate& gate,
                    Reporter& reporter);

}  // namespace kbuild
