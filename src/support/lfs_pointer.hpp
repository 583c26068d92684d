#pragma once

#include <string>
#include <string_view>

namespace kbuild {

// What Git LFS commits in place of a file with these bytes.
std::string lfs_pointer_for(std::string_view bytes);

bool is_lfs_pointer(std::string_view bytes);

}  // namespace kbuild
