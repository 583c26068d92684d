#include "backend/backend.hpp"
#include "support/digest.hpp"

namespace kbuild {
namespace {

class RocmRules final : public BackendRules {
 public:
  std::optional<Language> gpu_language(std::string_view /*path*/) const override {
    return Language::hip;
  }

  bool needs_hipify(std::string_view path) const override { return path.ends_with(".cu"); }

  Strings cmake_architectures(const GpuArchs& archs) const override { return texts_of(archs); }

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
