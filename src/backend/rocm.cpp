#include <algorithm>

#include "backend/backend.hpp"
#include "support/digest.hpp"

namespace kbuild {
namespace {

// Clang wants a mode such as xnack named in all of a processor's entries or in none. An entry that
// leaves it open stands for both of its values.
GpuArchs with_modes_spelled_out(GpuArchs archs) {
  for (const std::string mode : {":sramecc", ":xnack"}) {
    GpuArchs result;
    for (const GpuArch& arch : archs) {
      const bool must_choose =
          !arch.suffix().contains(mode) && std::ranges::any_of(archs, [&](const GpuArch& other) {
            return other.processor() == arch.processor() && other.suffix().contains(mode);
          });
      for (const std::string& choice :
           must_choose ? Strings{mode + "+", mode + "-"} : Strings{""}) {
        result.push_back(GpuArch::parse(arch.text() + choice).value());
      }
    }
    archs = normalized(result);
  }
  return archs;
}

class RocmRules final : public BackendRules {
 public:
  std::optional<Language> gpu_language(std::string_view /*path*/) const override {
    return Language::hip;
  }

  bool needs_hipify(std::string_view path) const override { return path.ends_with(".cu"); }

  Strings cmake_architectures(const GpuArchs& archs) const override {
    return texts_of(with_modes_spelled_out(archs));
  }

  // Machine code is generated only here, so the flags that shape it are needed again.
  Strings device_link_flags(const GpuArchs& archs, const Strings& flags) const override {
    Strings result;
    for (const std::string& name : cmake_architectures(archs)) {
      result.push_back("--offload-arch=" + name);
    }
    append(result,
           flags_matching(flags, "-[Ogm].*|--offload-compress.*", "-mllvm|-Xoffload-linker"));
    return result;
  }

  // Clang's own compilation-unit id hashes every option, even those that change no code.
  Strings sandbox_flags(const Compute& /*compute*/, const std::string& object) const override {
    return {"-cuid=" + Digest::of(object).hex().substr(0, 16)};
  }

  Strings keep_temps_flags() const override { return {"-save-temps=obj"}; }
};

}  // namespace

const BackendRules& rocm_rules() {
  static const RocmRules rules;
  return rules;
}

}  // namespace kbuild
