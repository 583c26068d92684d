#pragma once

#include "store/store.hpp"
#include "support/error.hpp"

namespace kbuild {

// Where the system refused a write, says whether that was in the cache, the store or its scratch
// space, and what to do. Any other error comes back as it is. On a Slurm node, all three are in a
// folder that slurm-shard.sh made in TMPDIR.
Error with_storage_advice(const Error& error, const StorePaths& paths, bool is_on_node);

// Runs `write`, and blames a full disk on the output folder.
void write_to_output(const fs::path& folder, const std::function<void()>& write);

// For a command that failed in `scratch`. Throws if it ran out of room there, which it can tell
// only by the sandbox's paths, if at all.
void require_room_in_scratch(const fs::path& scratch, const std::string& printed);

}  // namespace kbuild
