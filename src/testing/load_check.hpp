#pragma once

#include <optional>

#include "audit/finding.hpp"
#include "spec/project.hpp"
#include "toolchain/host.hpp"
#include "variant/catalog.hpp"

namespace kbuild {

struct LoadOptions {
  Catalog catalog;
  const Project* project = nullptr;  // If there is one, its test environment is used.
  fs::path python;                   // Empty: one is installed.
  bool offline = false;
};

// Imports a built variant through the kernels client, which runs its code outside the sandbox.
Findings check_load(const Host& host, const fs::path& folder, const FileSet& files,
                    const LoadOptions& options);

}  // namespace kbuild
