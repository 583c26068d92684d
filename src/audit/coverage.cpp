#include "audit/coverage.hpp"

#include <algorithm>
#include <map>

#include "spec/document.hpp"

namespace kbuild {
namespace {

GpuSupport support_for(const GpuArch& gpu, const DeviceImages& images) {
  enum class Fit : std::uint8_t { none, jit, native };
  std::map<std::size_t, Fit> units;
  for (const DeviceImage& image : images) {
    if (image.arch.backend() == gpu.backend()) {
      const Fit fit = image.arch.has_ptx() ? Fit::jit : Fit::native;
      units[image.unit] = std::max(units[image.unit], runs_on(image.arch, gpu) ? fit : Fit::none);
    }
  }
  const auto count = [&](Fit fit) {
    return std::ranges::count_if(units, [&](const auto& unit) { return unit.second == fit; });
  };
  GpuSupport result{.gpu = gpu, .needs_jit = count(Fit::jit) > 0};
  if (count(Fit::none) < std::ssize(units)) {
    result.support = count(Fit::none) == 0 ? Support::full : Support::partial;
  }
  return result;
}

}  // namespace

std::vector<GpuSupport> supported_gpus(const DeviceImages& images) {
  std::map<GpuArch, Strings> gpus;
  for (const GpuArch& arch : archs_of(images)) {
    if (!arch.processor().ends_with("generic")) {
      gpus[GpuArch::parse(arch.processor()).value()];
    }
  }
  const Node table = parse_resource("catalog/gpus.toml");
  for (const Node& entry : table.entries()) {
    const GpuArch gpu = GpuArch::parse(entry.key).value();
    if (std::ranges::any_of(images,
                            [&](const auto& i) { return i.arch.backend() == gpu.backend(); })) {
      gpus[gpu] = table.texts_at(entry.key);
    }
  }
  std::vector<GpuSupport> list;
  for (const auto& [gpu, products] : gpus) {
    list.push_back(support_for(gpu, images));
    list.back().products = products;
  }
  return list;
}

std::optional<CapabilityRange> capability_range(const DeviceImages& images) {
  const std::vector<GpuSupport> gpus = supported_gpus(images);
  std::vector<std::uint64_t> served;
  for (const GpuSupport& gpu : gpus) {
    if (gpu.support == Support::full) {
      served.push_back(gpu.gpu.capability());
    }
  }
  if (served.empty()) {
    return std::nullopt;
  }
  CapabilityRange range{.min = std::ranges::min(served), .max = std::ranges::max(served)};
  if (support_for(GpuArch::parse("999.0").value(), images).support == Support::full) {
    range.max.reset();
  }
  for (const GpuSupport& gpu : gpus) {
    const std::uint64_t capability = gpu.gpu.capability();
    if (gpu.support != Support::full && capability >= range.min &&
        capability <= range.max.value_or(capability)) {
      range.wrongly_admitted.push_back(gpu.gpu.text());
    }
  }
  return range;
}

}  // namespace kbuild
