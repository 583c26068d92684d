#include "backend/fat_binary.hpp"

#include <fmt/format.h>
#include <zlib.h>
#include <zstd.h>

#include <cstring>
#include <string>

#include "support/error.hpp"

namespace kbuild {
namespace {

[[noreturn]] void damaged(std::string_view what) {
  throw Error(fmt::format("cannot read the library's GPU code: {}", what));
}

std::string_view slice(std::string_view bytes, std::uint64_t offset, std::uint64_t size) {
  if (offset > bytes.size() || size > bytes.size() - offset) {
    damaged("it is cut short");
  }
  return bytes.substr(offset, size);
}

// Both formats are little-endian, like every host that kbuild runs on.
template <typename Integer>
std::uint64_t field(std::string_view bytes, std::uint64_t offset) {
  Integer value = 0;
  std::memcpy(&value, slice(bytes, offset, sizeof value).begin(), sizeof value);
  return value;
}

GpuArch arch_named(const std::string& name) {
  const auto arch = GpuArch::parse(name);
  if (!arch) {
    damaged(fmt::format("unknown architecture '{}'", name));
  }
  return *arch;
}

// The linker pads between the files' fat binaries with zeros.
template <typename Reader>
DeviceImages read_each(std::string_view section, Reader read_one) {
  DeviceImages images;
  for (std::size_t start = 0;
       (start = section.find_first_not_of('\0', start)) != std::string::npos;) {
    start += read_one(section.substr(start), images);
  }
  return images;
}

// A CUDA fat binary is a header (u32 magic, u16 version, u16 header size, u64 body size) and then
// entries. An entry's header is never compressed: u16 kind, u16, u32 header size, u64 payload size;
// at 28 a u32 architecture; at 40 u64 flags.
std::uint64_t read_cuda_fat_binary(std::string_view bytes, DeviceImages& images) {
  constexpr std::uint64_t magic = 0xBA55ED50;
  constexpr std::uint64_t ptx_kind = 1;
  constexpr std::uint64_t cubin_kind = 2;
  constexpr std::uint64_t architecture_specific = 0x100000;
  constexpr std::uint64_t family_specific = 0x200000;

  const std::uint64_t header_size = field<std::uint16_t>(bytes, 6);
  if (field<std::uint32_t>(bytes, 0) != magic || header_size < 16) {
    damaged("not a CUDA fat binary");
  }
  std::string_view body = slice(bytes, header_size, field<std::uint64_t>(bytes, 8));
  const std::uint64_t size = header_size + body.size();
  while (!body.empty()) {
    const std::string_view header = slice(body, 0, field<std::uint32_t>(body, 4));
    const std::string_view payload = slice(body, header.size(), field<std::uint64_t>(header, 8));
    const std::uint64_t kind = field<std::uint16_t>(header, 0);
    const std::uint64_t flags = field<std::uint64_t>(header, 40);
    if (kind == ptx_kind || kind == cubin_kind) {
      std::string name = fmt::format("sm_{}", field<std::uint32_t>(header, 28));
      if ((flags & (architecture_specific | family_specific)) != 0) {
        name += (flags & architecture_specific) != 0 ? 'a' : 'f';
      }
      images.push_back(
          {.arch = arch_named(name).with_ptx(kind == ptx_kind), .size = payload.size()});
    }
    body.remove_prefix(header.size() + payload.size());
  }
  return size;
}

// A Clang offload bundle is its magic, a u64 count, and for each entry a u64 offset, a u64 size and
// a u64-prefixed id such as "hipv4-amdgcn-amd-amdhsa--gfx942".
std::uint64_t read_plain_bundle(std::string_view bytes, DeviceImages& images) {
  constexpr std::string_view magic = "__CLANG_OFFLOAD_BUNDLE__";
  if (!bytes.starts_with(magic)) {
    damaged("not a Clang offload bundle");
  }
  std::uint64_t position = magic.size() + 8;
  std::uint64_t end = position;
  for (std::uint64_t left = field<std::uint64_t>(bytes, magic.size()); left > 0; --left) {
    const std::uint64_t offset = field<std::uint64_t>(bytes, position);
    const std::string_view code = slice(bytes, offset, field<std::uint64_t>(bytes, position + 8));
    const std::string_view id =
        slice(bytes, position + 24, field<std::uint64_t>(bytes, position + 16));
    position += 24 + id.size();
    end = std::max({end, position, offset + code.size()});
    if (const std::size_t name = id.find("-gfx"); name != std::string_view::npos) {
      images.push_back({.arch = arch_named(std::string(id.substr(name + 1))), .size = code.size()});
    }
  }
  return end;
}

std::string decompress(std::string_view packed, std::uint64_t size, bool zstd) {
  constexpr std::uint64_t max_bundle_size = std::uint64_t{1} << 31U;
  if (size > max_bundle_size) {
    damaged("a compressed bundle claims over 2 GiB");
  }
  std::string bytes(size, '\0');
  uLongf inflated = size;
  if (zstd ? ZSTD_decompress(bytes.data(), size, packed.begin(), packed.size()) != size
           : uncompress(reinterpret_cast<Bytef*>(bytes.data()), &inflated,
                        reinterpret_cast<const Bytef*>(packed.begin()), packed.size()) != Z_OK) {
    damaged("a compressed bundle is damaged");
  }
  return bytes;
}

// A compressed one is "CCOB", u16 version, u16 method, its total and its unpacked size (u32 each in
// version 2, u64 in version 3), and a u64 hash.
std::uint64_t read_bundle(std::string_view bytes, DeviceImages& images) {
  if (!bytes.starts_with("CCOB")) {
    return read_plain_bundle(bytes, images);
  }
  const std::uint64_t version = field<std::uint16_t>(bytes, 4);
  if (version != 2 && version != 3) {
    damaged(fmt::format("compressed bundles of version {} are unknown", version));
  }
  const auto size_at = version == 2 ? field<std::uint32_t> : field<std::uint64_t>;
  const std::uint64_t width = version == 2 ? 4 : 8;
  const std::uint64_t header_size = 16 + (2 * width);
  const std::uint64_t total = size_at(bytes, 8);
  read_plain_bundle(decompress(slice(bytes, header_size, total - header_size),
                               size_at(bytes, 8 + width), field<std::uint16_t>(bytes, 6) == 1),
                    images);
  return total;
}

}  // namespace

DeviceImages read_cuda_images(std::string_view section) {
  return read_each(section, read_cuda_fat_binary);
}

DeviceImages read_hip_images(std::string_view section) { return read_each(section, read_bundle); }

GpuArchs archs_of(const DeviceImages& images) {
  GpuArchs archs;
  for (const DeviceImage& image : images) {
    archs.push_back(image.arch);
  }
  return normalized(archs);
}

}  // namespace kbuild
