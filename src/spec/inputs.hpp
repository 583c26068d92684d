#pragma once

#include "spec/project.hpp"

namespace kbuild {

// Every file that a build reads, by its path in the project.
inline FileSet inputs_of(const Project& project) {
  FileSet files = project.sources;
  add_under(files, package_folder(project.spec), project.package);
  files.insert(project.definition.begin(), project.definition.end());
  return files;
}

}  // namespace kbuild
