#pragma once

#include <cstdint>
#include <cstring>
#include <string_view>

#include "support/error.hpp"

namespace kbuild {

// Bounds-checked reading of binary formats that come from files of any origin.

inline std::string_view slice(std::string_view bytes, std::uint64_t offset, std::uint64_t size) {
  if (offset > bytes.size() || size > bytes.size() - offset) {
    throw Error("the binary data is cut short");
  }
  return bytes.substr(offset, size);
}

// Little-endian, like every host that kbuild runs on.
template <typename Integer>
std::uint64_t field(std::string_view bytes, std::uint64_t offset) {
  Integer value = 0;
  std::memcpy(&value, slice(bytes, offset, sizeof value).begin(), sizeof value);
  return value;
}

}  // namespace kbuild
