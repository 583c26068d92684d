#pragma once

#include "release/release_tree.hpp"

namespace kbuild {

// Writes a wheel into `folder` that installs the variant as the kernel's module. `version` is its
// public version, to which the variant is added as a local one. Nothing if no tag fits the variant.
std::optional<fs::path> write_wheel(const BuiltVariant& variant, const std::string& version,
                                    const std::optional<Blob>& card, const fs::path& folder);

// Throws UsageError unless this is a normal public version, as PEP 440 has them.
void require_wheel_version(const std::string& version);

}  // namespace kbuild
