#pragma once

#include "audit/difference.hpp"
#include "session/request.hpp"

namespace kbuild {

using Differences = std::map<fs::path, VariantDifference>;

// Builds the selected variants of `built` again, as they were built but with no cache and no
// speed-up.
Differences verify_variants(const Host& host, BuildRequest request, const fs::path& built);

}  // namespace kbuild
