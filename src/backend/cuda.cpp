#include "backend/backend.hpp"
#include "support/digest.hpp"

namespace kbuild {
namespace {

class CudaRules final : public BackendRules {
 public:
  std::optional<Language> gpu_language(std::string_view path) const override {
    return path.ends_with(".cu") ? std::optional(Language::cuda) : std::nullopt;
  }

  Strings cmake_architectures(const GpuArchs& archs) const override {
    Strings names;
    for (const GpuArch& arch : archs) {
      names.push_back(replace_all(arch.target(), "sm_", "") + (arch.has_ptx() ? "" : "-real"));
    }
    return names;
  }

  Strings adapt_flags(Strings flags, const Compute& compute) const override {
    // Older toolkits lack the option, and behave as if it were false.
    if (compute.version < Version(12, 8)) {
      std::erase_if(flags, [](const std::string& flag) {
        return match(flag, "--?static-global-template-stub=(true|false)").has_value();
      });
    }
    return flags;
  }

  Strings sandbox_flags(const Compute& compute, const std::string& object) const override {
    // Without --keep, temporary names hold a process id, and they reach symbol names.
    Strings flags{"--keep", "--keep-dir", "/tmp"};
    // The seed stands in for the process id and the time in a file's module id, so it must differ
    // between the files of one library. Older toolkits rely on the sandbox fixing both.
    if (compute.version >= Version(12, 9)) {
      flags.push_back("-frandom-seed=0x" + Digest::of(object).hex().substr(0, 15));
    }
    return flags;
  }

  Strings keep_temps_flags() const override { return {}; }
};

}  // namespace

const BackendRules& cuda_rules() {
  static const CudaRules rules;
  return rules;
}

}  // namespace kbuild
