#pragma once

#include <map>
#include <string>

#include "support/blob.hpp"
#include "support/reporter.hpp"

namespace kbuild {

// Puts variants into `out`. All are written in full first, and then each replaces its namesake by
// rename. One that has not changed is left alone, as is all that kbuild did not write.
void publish(const fs::path& out, const std::map<std::string, FileSet>& folders,
             Reporter& reporter);

}  // namespace kbuild
