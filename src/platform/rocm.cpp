#include <fmt/format.h>

#include <algorithm>
#include <fstream>
#include <map>

#include "platform/device.hpp"

namespace kbuild {
namespace {

std::optional<ArchParts> parse_target(const std::string& text) {
  const auto groups = match(
      text, "(gfx([1-9][0-9]{0,3})([0-9a-f]{2}|(-[0-9])?-generic))((:(sramecc|xnack)[-+]){0,2})");
  if (!groups) {
    return std::nullopt;
  }
  Strings modes = split(groups->at(4), ":");
  std::ranges::sort(modes);
  if (modes.size() == 2 && modes[0].front() == modes[1].front()) {
    return std::nullopt;
  }
  const std::string& name = groups->front();
  return ArchParts{.generation = std::stoul(groups->at(1)),
                   .processor = name,
                   .suffix = modes.empty() ? "" : ":" + join(modes, ":"),
                   .compiler_name = name,
                   .capability = parse_unsigned(name.substr(3, name.size() - 4)).value_or(0)};
}

// LLVM's generic targets, each with the processors that it serves.
bool generic_serves(const std::string& generic, const std::string& processor) {
  const std::map<std::string, const char*> served{
      {"gfx9-generic", "gfx90[02469c]"},   {"gfx9-4-generic", "gfx9(42|50)"},
      {"gfx10-1-generic", "gfx101[0-3]"},  {"gfx10-3-generic", "gfx103[0-6]"},
      {"gfx11-generic", "gfx11[05][0-3]"}, {"gfx12-generic", "gfx120[01]"}};
  return served.contains(generic) && match(processor, served.at(generic));
}

bool target_serves(const GpuArch& code, const GpuArch& gpu) {
  return code.processor() == gpu.processor() || generic_serves(code.processor(), gpu.processor());
}

// The kernel writes gfx90a as 90010, and a CPU as 0.
Strings ask_the_kernel(const Environment& /*environment*/, const std::stop_token& /*stop*/) {
  Strings targets;
  for (const fs::path& node : folder_entries("/sys/class/kfd/kfd/topology/nodes")) {
    std::ifstream properties(node / "properties");
    std::string name;
    for (std::uint64_t value = 0; properties >> name >> value;) {
      if (name == "gfx_target_version" && value != 0) {
        targets.push_back(
            fmt::format("gfx{}{:x}{:x}", value / 10000, value / 100 % 100, value % 100));
      }
    }
  }
  return targets;
}

}  // namespace

DeviceTraits rocm_traits() {
  return {.backend = Backend::rocm,
          .title = "ROCm",
          .variant_prefix = "rocm",
          .client_class = "ROCMProperties",
          .archs_key = "rocm-archs",
          .flags_key = "hip-flags",
          .arch_examples = R"("gfx942" or "gfx90a:xnack-")",
          .other_sdk_advice = "choose other architectures, or another ROCm with --variant",
          .parse_arch = parse_target,
          .runs_on = target_serves,
          .suffix_is_mode = true,
          .converts_cuda = true,
          .device_file = "/dev/kfd",
          .local_gpus = ask_the_kernel,
          .visible_devices_variable = "HIP_VISIBLE_DEVICES",
          .sdk_program_folder = "llvm/bin",
          .sdk_library_folders = {"lib"},
          .sdk_has_own_compiler = true,
          .torch_library = "libtorch_hip.so",
          // The two differ from ROCm 10 on, and the client takes the first.
          .torch_version_fields = {"rocm", "hip"},
          .named_after_torch = true,
          .torch_index = [](const Version& sdk) { return "rocm" + sdk.text(); },
          .torch_archs_variable = "PYTORCH_ROCM_ARCH",
          .cmake_archs_variable = "HIPARCHS"};
}

}  // namespace kbuild
