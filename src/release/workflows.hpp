#pragma once

#include "spec/project.hpp"

namespace kbuild {

struct WorkflowOptions {
  // Where a runner gets kbuild. Both or neither; without them, from the repository's variables.
  std::string kbuild_url;
  std::string kbuild_pin;  // A tarball's SHA-256, or a git commit.
  bool sign = false;
  std::size_t shards = 0;  // Jobs that share a release's compiles. Zero for none.
};

// The top of the git work tree that holds the project, or else the project's own folder.
fs::path repository_root(const Project& project);

// GitHub Actions workflows, by their paths in that folder.
FileSet render_workflows(const Project& project, const WorkflowOptions& options);

}  // namespace kbuild
