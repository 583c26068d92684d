#include "audit/coverage.hpp"

#include <algorithm>
#include <map>

#include "spec/document.hpp"

namespace kbuild {
namespace {

// As Torch reports it, and as the client packs it: major * 10 + minor. gfx942 is 9.4, gfx90a 9.0.
std::uint64_t capability_of(const GpuArch& gpu) {
  const std::string& name = gpu.processor();
  const std::string digits =
      gpu.backend() == Backend::cuda ? replace_all(name, ".", "") : name.substr(3, name.size() - 4);
  return parse_unsigned(digits).value_or(0);
}

// LLVM's generic targets, each with the processors that it serves.
bool generic_serves(const std::string& generic, const std::string& processor) {
  const std::map<std::string, const char*> served{
      {"gfx9-generic", "gfx90[02469c]"},   {"gfx9-4-generic", "gfx9(42|50)"},
      {"gfx10-1-generic", "gfx101[0-3]"},  {"gfx10-3-generic", "gfx103[0-6]"},
      {"gfx11-generic", "gfx11[05][0-3]"}, {"gfx12-generic", "gfx120[01]"}};
  return served.contains(generic) && match(processor, served.at(generic));
}

GpuSupport support_for(const GpuArch& gpu, const DeviceImages& images) {
  enum class Way : std::uint8_t { none, jit, native };
  std::map<std::size_t, Way> units;
  for (const DeviceImage& image : images) {
    if (image.arch.backend() == gpu.backend()) {
      const Way way = image.arch.has_ptx() ? Way::jit : Way::native;
      units[image.unit] = std::max(units[image.unit], runs_on(image.arch, gpu) ? way : Way::none);
    }
  }
  const auto count = [&](Way way) {
    return std::ranges::count_if(units, [&](const auto& unit) { return unit.second == way; });
  };
  GpuSupport result{.gpu = gpu, .needs_jit = count(Way::jit) > 0};
  if (count(Way::none) < std::ssize(units)) {
    result.support = count(Way::none) == 0 ? Support::full : Support::partial;
  }
  return result;
}

}  // namespace

bool runs_on(const GpuArch& code, const GpuArch& gpu) {
  if (code.backend() != gpu.backend()) {
    return false;
  }
  if (code.backend() == Backend::rocm) {
    return code.processor() == gpu.processor() || generic_serves(code.processor(), gpu.processor());
  }
  const std::uint64_t built = capability_of(code);
  const std::uint64_t own = capability_of(gpu);
  if (code.suffix() == "a") {
    return built == own;
  }
  return built <= own && (built / 10 == own / 10 || (code.has_ptx() && code.suffix().empty()));
}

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
      served.push_back(capability_of(gpu.gpu));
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
    const std::uint64_t capability = capability_of(gpu.gpu);
    if (gpu.support != Support::full && capability >= range.min &&
        capability <= range.max.value_or(capability)) {
      range.wrongly_admitted.push_back(gpu.gpu.text());
    }
  }
  return range;
}

}  // namespace kbuild
