#pragma once

#include <functional>
#include <optional>
#include <string>

#include "support/files.hpp"

namespace kbuild {

// Gives the relative path at which an archive's member is stored, or nothing to leave it out.
using MemberFilter = std::function<std::optional<std::string>(const std::string& member)>;

// Unpacks a tar, zip, ar or RPM file. No member can land outside `folder`.
void unpack_archive(const fs::path& file, const fs::path& folder, const MemberFilter& filter);

}  // namespace kbuild
