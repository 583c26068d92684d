#include "release/arch_split.hpp"

#include "audit/coverage.hpp"

namespace kbuild {

GpuArchs gpus_of(const BuiltVariant& variant) {
  GpuArchs gpus;
  for (const std::string& name : variant.archs()) {
    if (const auto arch = GpuArch::parse(name)) {
      gpus.push_back(GpuArch::parse(arch->processor()).value());
    }
  }
  return normalized(gpus);
}

GpuArchs archs_serving(const GpuArch& gpu, const std::map<std::string, GpuArchs>& components) {
  GpuArchs wanted{gpu};
  for (const auto& [name, archs] : components) {
    if (std::ranges::contains(archs, gpu.processor(), &GpuArch::processor)) {
      continue;
    }
    GpuArchs usable = normalized(archs);
    std::erase_if(usable, [&](const GpuArch& code) { return !runs_on(code, gpu); });
    if (!usable.empty()) {
      wanted.push_back(usable.back());
    }
  }
  return normalized(wanted);
}

}  // namespace kbuild
