#pragma once

#include <map>
#include <string>

#include "support/files.hpp"
#include "variant/own_toolchains.hpp"

namespace kbuild {

// A CUDA toolkit, a ROCm or a Torch, as installed on this machine.
struct InstalledSdk {
  fs::path root;
  ImportedSdk facts;
  // What to copy: each file or folder, by its path in the layer.
  std::map<std::string, fs::path> parts;
};

// Looks in `path` and in the places below it where the known installers put an SDK. Runs nothing.
InstalledSdk find_installed_sdk(const fs::path& path);

}  // namespace kbuild
