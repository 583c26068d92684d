#pragma once

#include <string_view>

#include "spec/gpu_arch.hpp"
#include "support/blob.hpp"
#include "support/json.hpp"

namespace kbuild {

inline constexpr std::string_view metadata_file = "metadata.json";
inline constexpr std::string_view signature_file = "metadata.json.sigstore";

// The value of "backend.archs", sorted as text like kernel-builder's. The client compares bare gfx
// names, so a mode such as ":xnack-" would make it refuse the very GPU that the code is for.
Strings metadata_archs(const GpuArchs& archs);

// The value of "digest" in metadata.json, for a variant that holds these files.
Json digest_field(const FileSet& files);

// A variant's folder as it is on disk, without the bytecode that importing it leaves.
FileSet read_variant_folder(const fs::path& folder);

}  // namespace kbuild
