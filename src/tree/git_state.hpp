#pragma once

#include <optional>
#include <string>

#include "spec/project.hpp"
#include "support/json.hpp"
#include "toolchain/host.hpp"
#include "toolchain/package.hpp"

namespace kbuild {

struct GitState {
  std::string commit;    // Empty if the repository cannot be read.
  bool dirty = false;    // A build input differs from the commit. Other files do not count.
  bool unknown = false;  // kbuild could not tell. That counts as dirty.
};

// Nothing for a project outside git. `pins` are those that the build uses.
std::optional<GitState> read_git_state(const Host& host, const Project& project, const Pins& pins);

// The files that would make a build dirty now, by path in the project. Each has a remark if
// `git status` would not show it as changed.
Strings uncommitted_inputs(const Host& host, const Project& project);

// The state's place in a variant's metadata.json.
void record_git_state(const GitState& state, Json& metadata);
std::optional<GitState> recorded_git_state(const Json& metadata);

}  // namespace kbuild
