#pragma once

#include "spec/spec.hpp"
#include "support/blob.hpp"

namespace kbuild {

// `flags` with each option file among `sources` replaced by its words, so that every rule about
// flags holds for those too. A file for a later program, such as ptxas, stays a file.
std::vector<Entry> with_option_files(const std::vector<Entry>& flags, const FileSet& sources);

}  // namespace kbuild
