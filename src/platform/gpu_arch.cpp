#include "platform/gpu_arch.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "platform/device.hpp"
#include "support/error.hpp"

namespace kbuild {

std::optional<GpuArch> GpuArch::parse(std::string_view text) {
  for (const DeviceTraits& device : all_devices()) {
    if (auto parts = device.parse_arch(to_lower(text))) {
      return GpuArch(device.backend, std::move(*parts));
    }
  }
  return std::nullopt;
}

const DeviceTraits& GpuArch::device() const { return *device_of(backend_); }

std::string GpuArch::text() const { return processor() + suffix() + (has_ptx() ? "+PTX" : ""); }

std::string GpuArch::target() const { return parts_.compiler_name + suffix(); }

GpuArch GpuArch::with_ptx(bool ptx) const {
  GpuArch arch = *this;
  arch.parts_.ptx = ptx && device().has_ptx;
  return arch;
}

std::string as_capability(const std::string& typed) {
  // Toolkits start at 5.0, so "12" can only be 12.0, and "80" only 8.0.
  if (const auto major = match(typed, R"(([5-9]|1[0-9])([afAF+].*)?)")) {
    return (*major)[0] + ".0" + (*major)[1];
  }
  if (const auto compact = match(typed, R"(([5-9]|1[0-9])([0-9]([afAF+].*)?))")) {
    return (*compact)[0] + "." + (*compact)[1];
  }
  return typed;
}

GpuArchs parse_arch_list(std::string_view text) {
  GpuArchs archs;
  for (const std::string& word : split(text, ",; \t\n")) {
    if (to_lower(word) == "+ptx" && !archs.empty() && archs.back().device().has_ptx) {
      archs.back() = archs.back().with_ptx(true);
    } else if (const auto arch = GpuArch::parse(as_capability(word))) {
      archs.push_back(*arch);
    } else {
      throw UsageError(
          fmt::format("'{}' is not a GPU architecture", word),
          {.hint = "write it like sm_90, 9.0, 9.0a, 10.0f, 9.0+PTX, gfx942 or gfx90a:xnack-"});
    }
  }
  return normalized(archs);
}

GpuArchs normalized(GpuArchs archs) {
  std::ranges::sort(archs);
  GpuArchs result;
  for (const GpuArch& arch : archs) {
    if (!result.empty() && result.back().target() == arch.target()) {
      result.pop_back();
    }
    result.push_back(arch);
  }
  return result;
}

Strings texts_of(const GpuArchs& archs) {
  Strings texts;
  for (const GpuArch& arch : archs) {
    texts.push_back(arch.text());
  }
  return texts;
}

}  // namespace kbuild
