#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "platform/backend.hpp"

namespace kbuild {

struct DeviceTraits;

// What a backend's grammar finds in the name of an architecture.
struct ArchParts {
  std::uint64_t generation = 0;
  std::string processor;
  std::string suffix;
  bool ptx = false;
  std::string compiler_name;  // Of the processor.
  std::uint64_t capability = 0;

  auto operator<=>(const ArchParts&) const = default;
};

// A GPU architecture to compile for: a processor, narrowed by a suffix, with or without PTX.
class GpuArch {
 public:
  // Takes 9.0, 9.0a, 10.0f, sm_90, sm_90a, each with +PTX; gfx942; gfx90a:xnack-.
  static std::optional<GpuArch> parse(std::string_view text);

  Backend backend() const { return backend_; }
  const DeviceTraits& device() const;
  const std::string& processor() const { return parts_.processor; }  // "9.0", "gfx90a"
  const std::string& suffix() const { return parts_.suffix; }        // "a", ":xnack-"
  bool has_ptx() const { return parts_.ptx; }
  // As Torch reports it, and as the client packs it: major * 10 + minor. gfx942 is 94, gfx90a 90.
  std::uint64_t capability() const { return parts_.capability; }

  std::string text() const;    // "9.0a+PTX", "gfx90a:xnack-"
  std::string target() const;  // As compilers spell it: "sm_90a", "gfx90a:xnack-"

  GpuArch with_ptx(bool ptx) const;

  // Oldest first.
  auto operator<=>(const GpuArch&) const = default;

 private:
  GpuArch(Backend backend, ArchParts parts) : backend_(backend), parts_(std::move(parts)) {}

  Backend backend_;
  ArchParts parts_;
};

using GpuArchs = std::vector<GpuArch>;

// Spells "90" or "9" as "9.0". Other text stays.
std::string as_capability(const std::string& typed);

// Splits at commas, semicolons and spaces. Throws UsageError.
GpuArchs parse_arch_list(std::string_view text);

// Sorted, each once; "9.0+PTX" absorbs "9.0".
GpuArchs normalized(GpuArchs archs);

Strings texts_of(const GpuArchs& archs);

}  // namespace kbuild
