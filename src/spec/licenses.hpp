#pragma once

#include "spec/project_reader.hpp"

namespace kbuild {

// Whether a file at this path in a project or a variant is a licence or a notice, by its name.
bool is_license_file(const std::string& path);

// Reads those that the spec lists, or else those with such names.
void stage_licenses(ProjectReader& reader, Project& project);

}  // namespace kbuild
