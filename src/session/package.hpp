#pragma once

#include "release/package_folder.hpp"
#include "session/request.hpp"

namespace kbuild {

struct PackageRequest {
  Strings folders;  // Projects, built trees and packages.
  std::string out;
  std::string previous;
  PackageOptions options;
  Tolerance tolerance;
  bool overwrite = false;
  std::optional<BuildRequest> split_archs;  // How to build the tree of each GPU.
};

struct PackageOutcome {
  std::vector<std::pair<fs::path, Json>> manifests;  // With each package's folder.
  Strings missing;                                   // Variants of the default set.
  Json api;  // Null if there was no package to compare with.
};

PackageOutcome package_variants(const Host& host, PackageRequest request);

}  // namespace kbuild
