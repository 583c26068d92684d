#include "spec/flake.hpp"

#include <fmt/format.h>

#include <array>
#include <utility>

namespace kbuild {
namespace {

// The attribute, and what replaces it.
using Override = std::pair<std::string_view, std::string_view>;

constexpr std::array overrides{
    Override{"torchVersions", "set variants.include or variants.exclude in kbuild.toml"},
    Override{"ptxasVersion", R"(set [ptxas] in kbuild.toml, such as cu126 = "cu128")"},
    Override{"pythonCheckInputs", "set test.depends in kbuild.toml"},
    Override{"pythonNativeCheckInputs", "set test.depends in kbuild.toml"},
    Override{"doGetKernelCheck", "kbuild does not import a kernel while building, so drop it"},
};

}  // namespace

Strings flake_warnings(std::string_view flake) {
  std::string code;
  for (const std::string& line : split(flake, "\n")) {
    code += line.substr(0, line.find('#')) + '\n';
  }
  Strings warnings;
  for (const auto& [attribute, replacement] : overrides) {
    if (code.contains(attribute)) {
      warnings.push_back(fmt::format("flake.nix is not read, so its {} has no effect; {}",
                                     attribute, replacement));
    }
  }
  return warnings;
}

}  // namespace kbuild
