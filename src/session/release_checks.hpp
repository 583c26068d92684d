#pragma once

#include "release/release_tree.hpp"
#include "toolchain/host.hpp"

// What `package`, `sign` and `upload` all put to the gate.
namespace kbuild {

// Reads a project, a build's output or a package, with `only` as for read_release_tree. Refuses a
// tree that may not be the one meant, and one that is stale against `project`, which defaults to
// the project beside it.
ReleaseTree read_for_release(const Host& host, Gate& gate, const fs::path& folder,
                             const std::optional<fs::path>& project = {}, const Strings& only = {});

// Refuses the variants that would not load, were built for a trial, or hold uncommitted changes.
void check_fitness(const Host& host, Gate& gate, const ReleaseTree& tree);

}  // namespace kbuild
