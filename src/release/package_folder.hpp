#pragma once

#include "release/release_tree.hpp"

namespace kbuild {

struct PackageOptions {
  bool archives = false;
  bool wheels = false;
  std::string wheel_version;  // Empty: the kernel's version.
};

// <out>/<name>/v<version>
fs::path package_path(const fs::path& out, const ReleaseTree& tree);

// Writes the package in full, then puts it in place by rename. Gives its manifest. The tree may
// have been read from the package that it replaces. The caller holds a lock on `out`, and has read
// that package, so its manifest is sound.
Json write_package(const fs::path& out, const ReleaseTree& tree, const PackageOptions& options,
                   Reporter& reporter);

}  // namespace kbuild
