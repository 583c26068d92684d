#pragma once

#include "spec/project_reader.hpp"

namespace kbuild {

// Reads what [torch-extension] itself lists: headers, the files to install, and the readme.
void stage_extension(ProjectReader& reader, Project& project);

}  // namespace kbuild
