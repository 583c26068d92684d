#pragma once

#include <map>
#include <string>

#include "toolchain/host.hpp"
#include "toolchain/installed_sdk.hpp"
#include "toolchain/layer.hpp"

namespace kbuild {

// An SDK copied into the store. Its name ends in its content's hash, and so pins it.
struct Import {
  ImportedSdk facts;
  LayerPtr layer;
};

Import import_sdk(const Host& host, const InstalledSdk& sdk);

// By name.
std::map<std::string, Import> read_imports(const Store& store);

}  // namespace kbuild
