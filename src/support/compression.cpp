#include "support/compression.hpp"

#include <zstd.h>

#include "support/error.hpp"
#include "support/limits.hpp"

namespace kbuild {

std::string compressed(std::string_view bytes) {
  std::string packed(ZSTD_compressBound(bytes.size()), '\0');
  const std::size_t size =
      ZSTD_compress(packed.data(), packed.size(), bytes.begin(), bytes.size(), ZSTD_CLEVEL_DEFAULT);
  if (ZSTD_isError(size) != 0) {
    throw Error(ZSTD_getErrorName(size));
  }
  packed.resize(size);
  return packed;
}

std::string decompressed(std::string_view packed) {
  const std::uint64_t size = ZSTD_getFrameContentSize(packed.begin(), packed.size());
  bool whole = false;
  std::string bytes;
  if (size <= max_archive_bytes) {
    // Not filled first, so that a false size costs no memory.
    bytes.resize_and_overwrite(size, [&](char* out, std::size_t /*room*/) {
      whole = ZSTD_decompress(out, size, packed.begin(), packed.size()) == size;
      return whole ? size : 0;
    });
  }
  if (!whole) {
    throw Error("the compressed data is damaged");
  }
  return bytes;
}

}  // namespace kbuild
