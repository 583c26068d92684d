#pragma once

#include "tree/git_state.hpp"
#include "tree/written_files.hpp"

namespace kbuild {

// Makes a kernel installable with pip, whose build backend then runs `kbuild build`.
struct PyprojectRequest {
  fs::path project;
  fs::path target;
  std::string unique_id;
  std::optional<GitState> git;
};

FileSet create_pyproject(const PyprojectRequest& request, bool replace);

// What that wrote, and what pip then had kbuild build.
WrittenFiles written_for_pip(const PyprojectRequest& request);

}  // namespace kbuild
