#pragma once

#include "store/action_cache.hpp"
#include "store/inventory.hpp"
#include "support/process.hpp"

namespace kbuild {

// KBUILD_CACHE_SIZE, or its default.
std::uint64_t cache_size_limit(const Environment& environment);

// One item for each result. A blob counts towards the last used result that has it.
StoreItems list_cache_entries(const fs::path& cache_root);

// Removes what was last used at or before `cutoff`, and what nothing refers to.
void remove_cache_entries(const fs::path& cache_root, fs::file_time_type cutoff);

// Adds what this process stored to a running count, and trims the cache once that passes `limit`.
void keep_cache_within(const ActionCache& cache, std::uint64_t limit);

// Damaged records and blobs, and results that lack a blob. Removing them mends the cache.
std::vector<fs::path> find_cache_damage(const fs::path& cache_root, const std::stop_token& stop);

}  // namespace kbuild
