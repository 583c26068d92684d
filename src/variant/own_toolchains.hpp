#pragma once

#include <map>
#include <optional>
#include <string>

#include "spec/project.hpp"
#include "variant/catalog.hpp"

namespace kbuild {

// What is known of an SDK that `kbuild toolchain import` copied into the store.
struct ImportedSdk {
  std::optional<Version> torch;  // Set for a Torch; else it is CUDA or ROCm itself.
  Backend backend = Backend::cpu;
  Version sdk{0, 0};       // For a Torch: the version that the client derives from it.
  Strings support_layers;  // They hold libraries that its programs need.
};

using ImportedSdks = std::map<std::string, ImportedSdk>;

// Adds kbuild.toml's [[toolchain]] rows. One replaces the catalog's row of the same name.
void add_own_toolchains(Catalog& catalog, const Project& project, const ImportedSdks& imports);

}  // namespace kbuild
