#include "spec/gpu_arch.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "spec/capability.hpp"
#include "support/error.hpp"

namespace kbuild {

std::optional<GpuArch> GpuArch::parse(std::string_view text) {
  const std::string lower = to_lower(text);
  GpuArch arch;
  auto cuda = match(lower, R"(([1-9][0-9]{0,5})\.([0-9])([af]?)(\+ptx)?)");
  if (!cuda) {
    cuda = match(lower, R"(sm_?([1-9][0-9]{0,5})([0-9])([af]?)(\+ptx)?)");
  }
  if (cuda) {
    arch.generation_ = parse_unsigned((*cuda)[0]).value_or(0);
    arch.processor_ = (*cuda)[0] + "." + (*cuda)[1];
    arch.suffix_ = (*cuda)[2];
    arch.ptx_ = !(*cuda)[3].empty();
    return arch;
  }
  const auto rocm = match(
      lower, "(gfx([1-9][0-9]{0,3})([0-9a-f]{2}|(-[0-9])?-generic))((:(sramecc|xnack)[-+]){0,2})");
  if (!rocm) {
    return std::nullopt;
  }
  arch.backend_ = Backend::rocm;
  arch.processor_ = (*rocm)[0];
  arch.generation_ = parse_unsigned((*rocm)[1]).value_or(0);
  Strings features = split((*rocm)[4], ":");
  std::ranges::sort(features);
  if (features.size() == 2 && features[0].front() == features[1].front()) {
    return std::nullopt;
  }
  for (const std::string& feature : features) {
    arch.suffix_ += ":" + feature;
  }
  return arch;
}

std::string GpuArch::text() const { return processor_ + suffix_ + (ptx_ ? "+PTX" : ""); }

std::string GpuArch::target() const {
  return (backend_ == Backend::cuda ? "sm_" + replace_all(processor_, ".", "") : processor_) +
         suffix_;
}

GpuArch GpuArch::with_ptx(bool ptx) const {
  GpuArch arch = *this;
  arch.ptx_ = ptx && backend_ == Backend::cuda;
  return arch;
}

GpuArchs parse_arch_list(std::string_view text) {
  GpuArchs archs;
  for (const std::string& word : split(text, ",; \t\n")) {
    if (to_lower(word) == "+ptx" && !archs.empty() && archs.back().backend() == Backend::cuda) {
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
