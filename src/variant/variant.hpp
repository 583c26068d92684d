#pragma once

#include <optional>
#include <string>
#include <vector>

#include "spec/settings.hpp"
#include "spec/spec.hpp"
#include "variant/catalog.hpp"

namespace kbuild {

// One folder of the output tree, and all that decides its contents besides the project's files.
struct Variant {
  std::string name;
  Backend backend = Backend::cpu;
  Framework framework = Framework::torch_noarch;

  // The rest is empty for a Python-only variant.
  Target target;
  std::optional<Version> stable_abi;
  std::vector<Component> kernels;
  GpuArchs omitted_archs;  // What --gpu-arch has taken from one of those.
  Strings library_layers;
  std::vector<HeaderDependency> own_libraries;
  Strings on_demand_layers;
  // Each table's layer, if they do not all have the same release.
  std::map<std::string, std::string> cutlass_by_table;
  std::optional<std::string> ptxas_layer;
  // Under [torch-extension], a variant has a job for each module. In a job, this names it.
  std::string module;

  bool is_compiled() const { return !is_noarch(framework); }
};

// A backend or variant that will not be built.
struct Skipped {
  std::string name;
  Backend backend = Backend::cpu;
  std::string reason;
};

}  // namespace kbuild
