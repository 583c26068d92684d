#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "support/blob.hpp"

namespace kbuild {

enum class ArchiveFormat : std::uint8_t { tar_gz, zip };

using ArchiveMembers = std::vector<std::pair<std::string, Blob>>;

// The same members in the same order give the same bytes: no time, owner or mode of the host's is
// recorded.
void write_archive(const fs::path& file, ArchiveFormat format, const ArchiveMembers& members);

}  // namespace kbuild
