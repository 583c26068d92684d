#pragma once

#include "release/release_tree.hpp"

namespace kbuild {

struct PackageOptions {
  bool archives = false;
  bool wheels = false;
  std::string wheel_version;  // Empty: the project's version.
  std::string base_url;       // Where the folder that holds the packages will be served.
  bool pypi_wheel = false;
  Strings pypi_variants;  // Globs. Empty: all.
};

// <out>/<name>/v<version>
fs::path package_path(const fs::path& out, const ReleaseTree& tree);

// Writes the package in full, then puts it in place by rename. Gives its manifest. The tree may
// have been read from the package that it replaces. The caller holds a lock on `out`, and has read
// that package, so its manifest is sound.
Json write_package(const fs::path& out, const ReleaseTree& tree, const PackageOptions& options,
                   Reporter& reporter);

}  // namespace kbuild
