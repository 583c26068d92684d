#include "backend/device_image.hpp"

#include <fmt/format.h>
#include <lz4.h>
#include <zlib.h>
#include <zstd.h>

#include <set>
#include <string>

#include "support/bytes.hpp"

namespace kbuild {

void throw_damaged_code(std::string_view what) {
  throw Error(fmt::format("cannot read the library's GPU code: {}", what));
}

std::string decompress(std::string_view packed, std::uint64_t size, Compression method) {
  constexpr std::uint64_t max_size = (std::uint64_t{1} << 31U) - 1;
  if (size > max_size || packed.size() > max_size) {
    throw_damaged_code("a compressed part claims over 2 GiB");
  }
  bool whole = false;
  std::string bytes;
  // Not filled first, so that a false size costs no memory.
  bytes.resize_and_overwrite(size, [&](char* out, std::size_t /*room*/) {
    if (method == Compression::zstd) {
      whole = ZSTD_decompress(out, size, packed.begin(), packed.size()) == size;
    } else if (method == Compression::lz4) {
      whole = LZ4_decompress_safe(packed.begin(), out, static_cast<int>(packed.size()),
                                  static_cast<int>(size)) == static_cast<int>(size);
    } else {
      uLongf inflated = size;
      whole = uncompress(reinterpret_cast<Bytef*>(out), &inflated,
                         reinterpret_cast<const Bytef*>(packed.begin()), packed.size()) == Z_OK &&
              inflated == size;
    }
    return whole ? size : 0;
  });
  if (!whole) {
    throw_damaged_code("a compressed part is damaged");
  }
  return bytes;
}

GpuArch arch_named(const std::string& name) {
  const auto arch = GpuArch::parse(name);
  if (!arch) {
    throw_damaged_code(fmt::format("unknown architecture '{}'", name));
  }
  return *arch;
}

// The linker pads between the files' fat binaries with zeros.
DeviceImages read_each(std::string_view section, FatBinaryReader read_one) {
  DeviceImages images;
  std::size_t start = 0;
  for (std::size_t unit = 0; (start = section.find_first_not_of('\0', start)) != std::string::npos;
       ++unit) {
    const std::size_t first = images.size();
    start += read_one(section.substr(start), images);
    for (std::size_t i = first; i < images.size(); ++i) {
      images[i].unit = unit;
    }
  }
  return images;
}

std::string DeviceImage::code() const {
  return compression == Compression::none ? std::string(stored)
                                          : decompress(stored, size, compression);
}

GpuArchs archs_of(const DeviceImages& images) {
  GpuArchs archs;
  for (const DeviceImage& image : images) {
    archs.push_back(image.arch);
  }
  return normalized(archs);
}

}  // namespace kbuild
