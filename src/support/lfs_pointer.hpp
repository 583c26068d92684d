#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "support/error.hpp"

namespace kbuild {

// What Git LFS commits in place of a file with these bytes.
std::string lfs_pointer_for(std::string_view bytes);

inline constexpr std::size_t longest_lfs_pointer = 1024;

bool is_lfs_pointer(std::string_view bytes);

void reject_lfs_pointer(std::string_view path, std::string_view bytes,
                        const std::optional<Location>& where = std::nullopt);

}  // namespace kbuild
