#pragma once

#include "spec/project.hpp"

namespace kbuild {

// Adds to project.unassembled those of a table's assembly files that are no source for the host's
// assembler, and warns where the author may expect otherwise.
void set_aside_foreign_assembly(const Component& component, Project& project);

}  // namespace kbuild
