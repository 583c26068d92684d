#pragma once

#include "audit/finding.hpp"
#include "spec/project.hpp"

namespace kbuild {

// The files in the package's folder that no variant gets, by their paths there. Caches, editors'
// litter and the sources that are compiled do not count.
Strings unshipped_files(const Project& project);

// One warning for each of them, with the reason.
Findings check_unshipped(const Project& project, const Strings& unshipped);

}  // namespace kbuild
