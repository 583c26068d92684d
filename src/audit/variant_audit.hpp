#pragma once

#include <optional>
#include <string>

#include "audit/finding.hpp"
#include "audit/linkage.hpp"
#include "support/blob.hpp"

namespace kbuild {

// The one that a variant of this name is loaded with.
Framework framework_of(const std::string& variant);

// The version in a stable-ABI variant's name.
std::optional<Version> stable_abi_of(const std::string& variant);

// The folder's name, or what its provenance records if the folder was renamed.
std::string variant_name_of(const fs::path& folder, const FileSet& files);

// Checks a variant's metadata and libraries, but for what its provenance records as ignored.
// `folder` is where the files are or will be. Without `layers`, symbols are not looked up.
Findings audit_variant(const fs::path& folder, const FileSet& files,
                       const std::optional<LayerFolders>& layers);

}  // namespace kbuild
