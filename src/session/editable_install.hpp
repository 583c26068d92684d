#pragma once

#include "spec/project.hpp"
#include "support/reporter.hpp"

namespace kbuild {

// Puts the files of a variant's wheel into a folder below the project's build/, with links in place
// of the project's own. Gives the files that point Python there (PEP 660).
FileSet install_editable(const Project& project, const std::string& variant, FileSet files,
                         Reporter& reporter);

}  // namespace kbuild
