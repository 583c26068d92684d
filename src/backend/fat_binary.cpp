#include "backend/fat_binary.hpp"

#include <fmt/format.h>
#include <lz4.h>
#include <zlib.h>
#include <zstd.h>

#include <set>
#include <string>

#include "support/bytes.hpp"

namespace kbuild {
namespace {

[[noreturn]] void damaged(std::string_view what) {
  throw Error(fmt::format("cannot read the library's GPU code: {}", what));
}

std::string decompress(std::string_view packed, std::uint64_t size, Compression method) {
  constexpr std::uint64_t max_size = (std::uint64_t{1} << 31U) - 1;
  if (size > max_size || packed.size() > max_size) {
    damaged("a compressed part claims over 2 GiB");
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
    damaged("a compressed part is damaged");
  }
  return bytes;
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

// A CUDA fat binary is a header (u32 magic, u16 version, u16 header size, u64 body size) and then
// entries. An entry's header is never compressed: u16 kind, u16, u32 header size, u64 payload size;
// at 16 the u32 size of a compressed payload without its padding; at 28 a u32 architecture; at 40
// u64 flags; at 56 the u64 unpacked size.
std::uint64_t read_cuda_fat_binary(std::string_view bytes, DeviceImages& images) {
  constexpr std::uint64_t magic = 0xBA55ED50;
  constexpr std::uint64_t ptx_kind = 1;
  constexpr std::uint64_t cubin_kind = 2;
  constexpr std::uint64_t lz4_compressed = 0x2000;
  constexpr std::uint64_t zstd_compressed = 0x8000;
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
      DeviceImage image{.arch = arch_named(name).with_ptx(kind == ptx_kind),
                        .stored = payload,
                        .size = payload.size()};
      if ((flags & (lz4_compressed | zstd_compressed)) != 0) {
        image.stored = slice(payload, 0, field<std::uint32_t>(header, 16));
        image.compression = (flags & lz4_compressed) != 0 ? Compression::lz4 : Compression::zstd;
        image.size = field<std::uint64_t>(header, 56);
      }
      images.push_back(std::move(image));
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
      images.push_back({.arch = arch_named(std::string(id.substr(name + 1))),
                        .stored = code,
                        .size = code.size()});
    }
  }
  return end;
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
  const auto bundle = std::make_shared<const std::string>(
      decompress(slice(bytes, header_size, total - header_size), size_at(bytes, 8 + width),
                 field<std::uint16_t>(bytes, 6) == 1 ? Compression::zstd : Compression::zlib));
  const std::size_t first = images.size();
  read_plain_bundle(*bundle, images);
  for (std::size_t i = first; i < images.size(); ++i) {
    images[i].bundle = bundle;
  }
  return total;
}

// A device link gives machine code alone, and is the library's last unit. On a newer GPU the driver
// links the parts again from their PTX, so that counts if every part has some.
void add_relocatable_ptx(const DeviceImages& parts, DeviceImages& images) {
  std::set<std::size_t> with_ptx;
  const DeviceImage* oldest = nullptr;
  for (const DeviceImage& part : parts) {
    if (part.arch.has_ptx()) {
      with_ptx.insert(part.unit);
      oldest = oldest == nullptr || part.arch < oldest->arch ? &part : oldest;
    }
  }
  if (oldest != nullptr && !images.empty() && with_ptx.size() == parts.back().unit + 1) {
    const std::size_t linked = images.back().unit;
    images.emplace_back(*oldest).unit = linked;
  }
}

}  // namespace

DeviceImages read_cuda_images(std::string_view section) {
  return read_each(section, read_cuda_fat_binary);
}

DeviceImages read_hip_images(std::string_view section) { return read_each(section, read_bundle); }

DeviceImages read_images(const ElfFile& library) {
  DeviceImages images = read_cuda_images(library.section(cuda_section));
  add_relocatable_ptx(read_cuda_images(library.section("__nv_relfatbin")), images);
  append(images, read_hip_images(library.section(hip_section)));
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
