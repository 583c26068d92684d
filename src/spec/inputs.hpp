#pragma once

#include "spec/project.hpp"

namespace kbuild {

// Every file that a build reads, by its path in the project.
inline FileSet inputs_of(const Project& project) {
  FileSet files = project.sources;
  if (has_kernel_package(project.spec)) {
    add_under(files, package_folder(project.spec), project.package);
  }
  for (const FileSet* more : {&project.definition, &project.licenses, &project.other_files}) {
    files.insert(more->begin(), more->end());
  }
  for (const auto& [path, place] : project.moved) {
    if (auto file = files.extract(path)) {
      files.emplace(place, file.mapped());
    }
  }
  return files;
}

}  // namespace kbuild
