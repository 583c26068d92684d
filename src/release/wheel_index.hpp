#pragma once

#include "release/wheel.hpp"

namespace kbuild {

struct WrittenWheel {
  VariantName variant;
  std::string version;
  std::string file;  // Its name in the package's wheels/.
  std::string sha256;
  std::string requires_python;
};

struct WheelIndexes {
  FileSet pages;  // By path in the package.
  Json entries;   // For the manifest.
};

// pip takes the highest version that an index has, whatever the installed Torch. So each Torch
// release and flavour gets a PEP 503 index with only the wheel that suits it, for each Python.
// `url` is where the package's folder will be served, or empty.
WheelIndexes index_wheels(const std::string& project, const std::vector<WrittenWheel>& wheels,
                          const std::string& url);

}  // namespace kbuild
