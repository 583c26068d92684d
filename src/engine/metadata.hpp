#pragma once

#include <string_view>

#include "support/blob.hpp"
#include "support/json.hpp"

namespace kbuild {

inline constexpr std::string_view metadata_file = "metadata.json";

// The value of "digest" in metadata.json, for a variant that holds these files.
Json digest_field(const FileSet& files);

// A variant's folder as it is on disk, without the bytecode that importing it leaves.
FileSet read_variant_folder(const fs::path& folder);

}  // namespace kbuild
