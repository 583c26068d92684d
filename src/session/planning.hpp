#pragma once

#include "session/request.hpp"
#include "tree/provenance.hpp"

namespace kbuild {

// The stages before anything runs. None has a side effect, and each gives a type of its own.

struct OpenProject {
  Project project;
  Catalog catalog;  // With the project's own toolchains.
  std::vector<LayerPtr> imports;
  SelectedVariants selected;
  Pins locked;
};

struct PinnedProject : OpenProject {
  std::map<std::string, Toolchain> toolchains;  // By variant.
  Toolchain python;  // For the checks of the Python package, if there is one.
  Pins used;

  Lock used_lock() const { return {.catalog = catalog.revision, .pins = used}; }
};

struct PlannedBuild : PinnedProject {
  std::vector<Job> jobs;
};

// Loads the project, selects its variants, and reports warnings and what is skipped.
OpenProject open_project(const Host& host, const ProjectRequest& request);
PinnedProject pin_toolchains(OpenProject open, const ProjectRequest& request);
// Chooses each kernel's architectures, and generates the CMake projects.
PlannedBuild plan_build(const Host& host, PinnedProject pinned, const ProjectRequest& request);

// The three in a row.
PlannedBuild plan_build(const Host& host, const ProjectRequest& request);

// Without the git state.
BuildIdentity identity_of(const Host& host, const ProjectRequest& request);

// Fetches what the store lacks for the selected variants, then records new pins in kbuild.lock.
void fetch_toolchains(const Host& host, const PinnedProject& pinned, const ProjectRequest& request);

struct LockOutcome {
  std::optional<std::uint64_t> moved_to;  // A later revision of the catalog.
  std::vector<std::pair<std::string, bool>>
      changed;  // Layers, with whether each was pinned before.
};

LockOutcome lock_project(const Host& host, const ProjectRequest& request);

// A path as it is, or a bare name from PATH.
fs::path find_python(const Host& host, const std::string& name);

}  // namespace kbuild
