#pragma once

#include <map>
#include <string>

#include "support/blob.hpp"

namespace kbuild {

// Puts folders and files into `out`. All are written in full first, and then each replaces its
// namesake by rename. One that has not changed is left alone, as is everything else in `out`.
void publish(const fs::path& out, const std::map<std::string, FileSet>& folders,
             const FileSet& files = {});

}  // namespace kbuild
