#pragma once

#include <optional>
#include <string>

#include "spec/project.hpp"
#include "support/reporter.hpp"
#include "toolchain/package.hpp"

namespace kbuild {

struct GitState {
  std::string commit;
  bool dirty = false;  // A build input differs from the commit. Other files do not count.
};

// Nothing for a project outside git. `pins` are those that the build uses.
std::optional<GitState> read_git_state(const Project& project, const Pins& pins,
                                       Reporter& reporter);

}  // namespace kbuild
