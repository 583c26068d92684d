#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "spec/platform.hpp"

namespace kbuild {

// A GPU architecture to compile for: a processor, narrowed by a suffix, with or without PTX.
class GpuArch {
 public:
  // Takes 9.0, 9.0a, 10.0f, sm_90, sm_90a, each with +PTX; gfx942; gfx90a:xnack-.
  static std::optional<GpuArch> parse(std::string_view text);

  Backend backend() const { return backend_; }
  const std::string& processor() const { return processor_; }  // "9.0", "gfx90a"
  const std::string& suffix() const { return suffix_; }        // "a", ":xnack-"
  bool has_ptx() const { return ptx_; }

  std::string text() const;    // "9.0a+PTX", "gfx90a:xnack-"
  std::string target() const;  // As compilers spell it: "sm_90a", "gfx90a:xnack-"

  GpuArch with_ptx(bool ptx) const;

  // Oldest first.
  auto operator<=>(const GpuArch&) const = default;

 private:
  GpuArch() = default;

  Backend backend_ = Backend::cuda;
  std::uint64_t generation_ = 0;
  std::string processor_;
  std::string suffix_;
  bool ptx_ = false;
};

using GpuArchs = std::vector<GpuArch>;

// Splits at commas, semicolons and spaces. Throws UsageError.
GpuArchs parse_arch_list(std::string_view text);

// Sorted, each once; "9.0+PTX" absorbs "9.0".
GpuArchs normalized(GpuArchs archs);

Strings texts_of(const GpuArchs& archs);

}  // namespace kbuild
