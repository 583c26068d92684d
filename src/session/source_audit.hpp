#pragma once

#include "audit/finding.hpp"
#include "audit/linkage.hpp"
#include "session/planning.hpp"

namespace kbuild {

// What may read a Python package where the store or the sandbox is not ready for it.
struct SparePython {
  fs::path python;  // Empty: the one on PATH.
  bool offline = false;
};

// The checks that need nothing built. Without `spare`, the pinned Python must have been
// fetched.
Findings audit_sources(const Host& host, const PinnedProject& pinned,
                       const std::optional<SparePython>& spare = {});

// For a variant that comes without its project.
Findings audit_built_python(const Host& host, const fs::path& folder, const FileSet& files,
                            const SparePython& spare);

// kbuild's own variants name their layers. Any other is taken for the catalog's row of its name.
LayerFolders layers_for(const Store& store, const std::string& name, const FileSet& files);

// Those of the toolchain's layers that the store has.
LayerFolders folders_of(const Toolchain& toolchain, const Store& store);

}  // namespace kbuild
