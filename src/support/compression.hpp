#pragma once

#include <string>
#include <string_view>

namespace kbuild {

// Zstandard, fast.
std::string compressed(std::string_view bytes);

// Throws if the bytes are not one whole frame that states its size.
std::string decompressed(std::string_view packed);

}  // namespace kbuild
