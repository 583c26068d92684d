#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "spec/document.hpp"
#include "spec/gpu_arch.hpp"

namespace kbuild {

// How far this project has tried a toolchain.
enum class Exercised : std::uint8_t { run, compiled, never };
inline constexpr EnumNames<Exercised, 3> exercised_name{{"run", "compiled", "never"}};

// The compilers for one backend version: "cpu", "cu130", "rocm64".
struct Compute {
  std::string name;
  Backend backend = Backend::cpu;
  Version version{0, 0};
  Strings layers;
  std::string sdk_layer;  // The one of them that holds CUDA or ROCm itself.
  GpuArchs archs;         // All that the compiler accepts. If unknown, it is left to decide.
  GpuArchs default_archs;
  // Layers that are added only if a source mentions the key, such as "rocwmma/".
  std::map<std::string, std::string> on_demand;

  bool can_build(const GpuArch& arch) const;
};

// One release of a framework.
struct Release {
  Framework framework = Framework::torch;
  Version version{0, 0};
  std::uint64_t cxx_standard = 17;
  // By compute name, by backend name, or under "default".
  std::map<std::string, std::string> layers;
  // The flavours whose own wheel is pinned. The rest are derived from one of those.
  Strings wheels;

  std::optional<std::string> layer_for(const Compute& compute) const;
};

// A row of the matrix: what one variant is built with.
struct Target {
  Release release;
  Compute compute;
  Exercised exercised = Exercised::never;
  bool own = false;  // From the project's kbuild.toml.

  std::string name() const;  // "torch213-cxx11-cu130-x86_64-linux"
  std::string stable_abi_name(const Version& abi) const;
  Strings layers() const;
  bool is_derived() const;
};

struct Catalog {
  std::map<std::string, Compute> computes;
  std::vector<Release> releases;
  std::vector<Target> targets;
  // The names that `depends` takes, each with its layer or none.
  std::map<std::string, std::optional<std::string>> depends;

  // Oldest first, which selection relies on.
  void sort_targets();
};

Catalog read_catalog(const Node& matrix);
Catalog builtin_catalog();

inline constexpr std::string_view platform_suffix = "x86_64-linux";

}  // namespace kbuild
