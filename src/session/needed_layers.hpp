#pragma once

#include <vector>

#include "session/planning.hpp"

namespace kbuild {

// Whether the request names no folder, and the current one has no spec.
bool is_without_project(const ProjectRequest& request);

// Whether no option narrows or widens the default set.
bool selects_nothing(const ProjectRequest& request);

// What a build of the selected variants runs in.
std::vector<LayerPtr> layers_of(const PinnedProject& pinned);

Toolchain toolchain_of_row(const Target& target, LayerResolver& resolver);

// Without a project, the selection applies to the catalog's own rows.
std::vector<LayerPtr> catalog_layers(const ProjectRequest& request);

// What another machine needs to build the selected variants, or with no selection, all that the
// lock pins. `more` names layers of the catalog. Each comes once, with those it is made from.
std::vector<LayerPtr> needed_layers(const Host& host, const ProjectRequest& request,
                                    const Strings& more);

}  // namespace kbuild
