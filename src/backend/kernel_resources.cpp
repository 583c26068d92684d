#include "backend/kernel_resources.hpp"

#include <map>

#include "support/bytes.hpp"
#include "support/json.hpp"

namespace kbuild {
namespace {

std::uint64_t padded_to_four(std::uint64_t size) { return (size + 3) / 4 * 4; }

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
                           .spills = number(".vgpr_spill_count") + number(".sgpr_spill_count")});
      }
    }
  } catch (const Json::exception&) {
    throw Error(damaged);
  }
  return kernels;
}

}  // namespace kbuild
