#pragma once

#include <map>

#include "support/files.hpp"
#include "variant/own_toolchains.hpp"

namespace kbuild {

// A CUDA toolkit, a ROCm or a Torch, as installed on this machine.
struct InstalledSdk {
  fs::path root;
  ImportedSdk facts;
  // What to copy: each file or folder, by its path in the layer.
  std::map<std::string, fs::path> parts;
  std::map<std::string, std::string> links;  // Give the layer the paths that the templates expect.
  Strings programs;                          // Those that must start in the sandbox.
  std::string missing_library_advice;
};

}  // namespace kbuild
