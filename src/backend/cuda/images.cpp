#include "backend/cuda/images.hpp"

#include <fmt/format.h>

#include <map>
#include <set>

#include "support/bytes.hpp"

namespace kbuild {
namespace {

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
    throw_damaged_code("not a CUDA fat binary");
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

// .nv.info is a list of u8 format, u8 attribute and u16. In format 4 the u16 is the size of what
// follows, which for these attributes is a u32 symbol index and a u32 value.
void read_attributes(std::string_view info, std::map<std::size_t, KernelResources>& kernels) {
  constexpr std::uint64_t sized_format = 4;
  constexpr std::uint64_t frame_size = 0x11;
  constexpr std::uint64_t register_count = 0x2F;
  while (!info.empty()) {
    const std::uint64_t attribute = field<std::uint8_t>(info, 1);
    const bool sized = field<std::uint8_t>(info, 0) == sized_format;
    const std::string_view body = slice(info, 4, sized ? field<std::uint16_t>(info, 2) : 0);
    if (attribute == frame_size || attribute == register_count) {
      if (const auto found = kernels.find(field<std::uint32_t>(body, 0)); found != kernels.end()) {
        (attribute == frame_size ? found->second.stack : found->second.registers) =
            field<std::uint32_t>(body, 4);
      }
    }
    info.remove_prefix(4 + body.size());
  }
}

}  // namespace

DeviceImages read_cuda_images(std::string_view section) {
  return read_each(section, read_cuda_fat_binary);
}

DeviceImages read_cuda_library(const ElfFile& library) {
  DeviceImages images = read_cuda_images(library.section(".nv_fatbin"));
  add_relocatable_ptx(read_cuda_images(library.section("__nv_relfatbin")), images);
  return images;
}

std::vector<KernelResources> read_cuda_kernels(const ElfFile& cubin) {
  constexpr unsigned entry_point = 0x10;
  std::map<std::string, std::uint64_t> section_sizes;
  for (const Section& section : cubin.sections()) {
    section_sizes.emplace(section.name, section.size);
  }
  std::map<std::size_t, KernelResources> by_symbol;
  for (const DefinedSymbol& symbol : cubin.defined_symbols()) {
    if (symbol.is_function && (symbol.other & entry_point) != 0) {
      by_symbol[symbol.index] = {.name = symbol.name,
                                 .shared = section_sizes[".nv.shared." + symbol.name]};
    }
  }
  read_attributes(cubin.section(".nv.info"), by_symbol);
  std::vector<KernelResources> kernels;
  for (auto& [index, kernel] : by_symbol) {
    kernels.push_back(std::move(kernel));
  }
  return kernels;
}

}  // namespace kbuild
