#pragma once

#include <vector>

#include "support/files.hpp"
#include "support/json.hpp"

namespace kbuild {

// The variant folders in the first of result/, build/ and `folder` itself that has any.
std::vector<fs::path> find_built_variants(const fs::path& folder);

// Throws if the client would refuse the variant's metadata.json.
Json read_metadata(const fs::path& variant);

}  // namespace kbuild
