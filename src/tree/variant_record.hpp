#pragma once

#include "tree/provenance.hpp"
#include "tree/written_files.hpp"

namespace kbuild {

// Without the git state, for which read_provenance needs the metadata too.
std::optional<Provenance> read_provenance_in(const fs::path& folder);

// The files of the variant in `folder`, by its own provenance and metadata. Nothing unless those
// say that kbuild built it.
std::optional<WrittenFiles> written_in_variant(const fs::path& folder);

// Throws if anything but a variant of kbuild's, or an empty folder, is at `folder`.
WrittenFiles require_replaceable_variant(const fs::path& folder);

}  // namespace kbuild
