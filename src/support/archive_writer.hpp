#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "support/blob.hpp"

namespace kbuild {

enum class ArchiveFormat : std::uint8_t { tar_gz, zip };

using ArchiveMembers = std::vector<std::pair<std::string, Blob>>;

// The same members in the same order give the same bytes: no time or owner of the host's is
// recorded, and each mode is 0644 or 0755.
void write_archive(const fs::path& file, ArchiveFormat format, const ArchiveMembers& members);

// A zip file with its folders, in memory. It is not compressed, so its bytes do not depend on zlib.
std::string stored_zip(const FileSet& files);

// A tar.gz of nothing but symbolic links, by their paths.
void write_link_archive(const fs::path& file, const std::map<std::string, std::string>& links);

}  // namespace kbuild
