#pragma once

#include <vector>

#include "support/files.hpp"
#include "support/json.hpp"

namespace kbuild {

std::vector<fs::path> variants_directly_in(const fs::path& parent);

// The variant folders in the first of result/, build/ and `folder` itself that has any, or else
// `folder` if it is a variant. kbuild's build/ comes before another builder's result/.
std::vector<fs::path> built_variants_in(const fs::path& folder);

// The same, but throws if there is none.
std::vector<fs::path> find_built_variants(const fs::path& folder);

// Throws if the client would refuse the variant's metadata.json.
Json read_metadata(const fs::path& variant);
Json parse_metadata(std::string_view text, std::string_view shown_name);

}  // namespace kbuild
