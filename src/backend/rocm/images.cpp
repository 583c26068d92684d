#include "backend/rocm/images.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "support/bytes.hpp"
#include "support/json.hpp"

namespace kbuild {
namespace {

// A Clang offload bundle is its magic, a u64 count, and for each entry a u64 offset, a u64 size and
// a u64-prefixed id such as "hipv4-amdgcn-amd-amdhsa--gfx942".
std::uint64_t read_plain_bundle(std::string_view bytes, DeviceImages& images) {
  constexpr std::string_view magic = "__CLANG_OFFLOAD_BUNDLE__";
  if (!bytes.starts_with(magic)) {
    throw_damaged_code("not a Clang offload bundle");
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
    throw_damaged_code(fmt::format("compressed bundles of version {} are unknown", version));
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

std::uint64_t padded_to_four(std::uint64_t size) { return (size + 3) / 4 * 4; }

// The notes of type NT_AMDGPU_METADATA, which are MessagePack. A device link can leave several.
std::vector<Json> amdgpu_metadata(std::string_view notes) {
  constexpr std::uint64_t metadata_note = 32;
  std::vector<Json> found;
  for (std::uint64_t at = 0; at < notes.size();) {
    const std::uint64_t start = at + 12 + padded_to_four(field<std::uint32_t>(notes, at));
    const std::string_view body = slice(notes, start, field<std::uint32_t>(notes, at + 4));
    if (field<std::uint32_t>(notes, at + 8) == metadata_note) {
      found.push_back(Json::from_msgpack(body.begin(), body.end(), false, false));
    }
    at = start + padded_to_four(body.size());
  }
  return found;
}

}  // namespace

DeviceImages read_hip_images(std::string_view section) { return read_each(section, read_bundle); }

std::vector<KernelResources> read_hip_kernels(const ElfFile& code_object) {
  constexpr const char* damaged = "the metadata of a HIP code object is missing or damaged";
  const std::vector<Json> notes = amdgpu_metadata(code_object.section(".note"));
  if (notes.empty()) {
    throw Error(damaged);
  }
  std::vector<KernelResources> kernels;
  try {
    for (const Json& note : notes) {
      for (const Json& kernel : note.at("amdhsa.kernels")) {
        const auto number = [&](const char* key) { return kernel.value(key, std::uint64_t{0}); };
        kernels.push_back({.name = kernel.at(".name"),
                           .registers = number(".vgpr_count"),
                           .shared = number(".group_segment_fixed_size"),
                           .stack = number(".private_segment_fixed_size"),
                           .spills = number(".vgpr_spill_count") + number(".sgpr_spill_count"),
                           .spill_parts = {{"vector_registers", number(".vgpr_spill_count")},
                                           {"scalar_registers", number(".sgpr_spill_count")}}});
      }
    }
  } catch (const Json::exception&) {
    throw Error(damaged);
  }
  return kernels;
}

Strings kernels_with_dynamic_stack(const ElfFile& code_object) {
  Strings names;
  for (const Json& note : amdgpu_metadata(code_object.section(".note"))) {
    for (const Json& kernel : note.at("amdhsa.kernels")) {
      if (kernel.value(".uses_dynamic_stack", Json()) == true) {
        names.push_back(kernel.at(".name"));
      }
    }
  }
  return names;
}

}  // namespace kbuild
