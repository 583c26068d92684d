#pragma once

#include <set>
#include <string>
#include <string_view>

#include "support/blob.hpp"

namespace kbuild {

// The files that may see `macro`: those that spell it, and those that may include one of them. It
// errs towards too many, since it goes by file names and ignores conditionals.
std::set<std::string> files_reaching(const FileSet& files, std::string_view macro);

}  // namespace kbuild
