#pragma once

#include <string_view>

#include "platform/gpu_arch.hpp"
#include "support/blob.hpp"
#include "support/json.hpp"

namespace kbuild {

inline constexpr std::string_view metadata_file = "metadata.json";
inline constexpr std::string_view signature_file = "metadata.json.sigstore";

// Null if there is nothing at this JSON pointer.
Json value_at(const Json& document, const char* pointer);

// The value of "backend.archs", sorted as text like kernel-builder's. The client compares bare gfx
// names, so a mode such as ":xnack-" would make it refuse the very GPU that the code is for.
Strings metadata_archs(const GpuArchs& archs);

// The value of "digest" in metadata.json, for a variant that holds these files.
Json digest_field(const FileSet& files);

// What the digest in `metadata` lists: hashes in base64, by path.
std::map<std::string, std::string> digest_files(const Json& metadata);

// Of the key "extension", which only a [torch-extension] variant has.
inline constexpr int extension_format = 1;

// Each of its modules' files, by dotted name. Empty for any other variant.
std::map<std::string, std::string> extension_modules(const Json& metadata);

inline constexpr const char* dev_field = "/provenance/kbuild/dev";
inline constexpr const char* sanitize_field = "/provenance/kbuild/sanitize";

// "--dev" or "--sanitize", if the variant was built with one of them.
std::optional<std::string> unreleasable_option(const Json& metadata);

bool names_kbuild_as_builder(const Json& metadata);

// No digest covers metadata.json, so it holds a hash of the rest of itself, by which a later build
// knows whether it was edited. Release 0.1.0 wrote none.
Json sealed(Json metadata);
bool has_broken_seal(const Json& metadata);

// A variant's folder as it is on disk, without the bytecode that importing it leaves.
FileSet read_variant_folder(const fs::path& folder);

}  // namespace kbuild
