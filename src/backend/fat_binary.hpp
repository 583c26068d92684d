#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "spec/gpu_arch.hpp"
#include "support/elf.hpp"

namespace kbuild {

enum class Compression : std::uint8_t { none, lz4, zlib, zstd };

// The code of one source file for one architecture. For PTX, `arch` has +PTX.
struct DeviceImage {
  GpuArch arch;
  std::size_t unit = 0;     // Which of the library's source files it is from.
  std::string_view stored;  // Within the section, or within `bundle`.
  Compression compression = Compression::none;
  std::uint64_t size = 0;  // Unpacked.
  std::shared_ptr<const std::string> bundle;

  // An ELF file, or the text of PTX.
  std::string code() const;
};

using DeviceImages = std::vector<DeviceImage>;

inline constexpr std::string_view cuda_section = ".nv_fatbin";
inline constexpr std::string_view hip_section = ".hip_fatbin";

// Each takes a library's whole section, which holds one fat binary per source file.
DeviceImages read_cuda_images(std::string_view section);
DeviceImages read_hip_images(std::string_view section);

// Those of both kinds. They are valid as long as `library`.
DeviceImages read_images(const ElfFile& library);

GpuArchs archs_of(const DeviceImages& images);

}  // namespace kbuild
