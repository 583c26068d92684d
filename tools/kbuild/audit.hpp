#pragma once

#include "audit/finding.hpp"
#include "audit/linkage.hpp"
#include "workspace.hpp"

namespace kbuild {

// The checks that need nothing built. The workspace's Python must have been fetched.
Findings audit_sources(const Context& context, const Workspace& workspace);

// Those of the toolchain's layers that the store has.
LayerFolders folders_of(const Toolchain& toolchain, const Store& store);

}  // namespace kbuild
