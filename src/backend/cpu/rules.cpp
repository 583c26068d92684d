#include "backend/backend.hpp"

namespace kbuild {
namespace {

class CpuRules final : public BackendRules {
 public:
  std::optional<Language> gpu_language(std::string_view /*path*/) const override {
    return std::nullopt;
  }
  Strings cmake_architectures(const GpuArchs& /*archs*/) const override { return {}; }
  Strings sandbox_flags(const Compute& /*compute*/, const std::string& /*object*/) const override {
    return {};
  }
  Strings keep_temps_flags() const override { return {"-save-temps=obj"}; }
};

}  // namespace

const BackendRules& cpu_rules() {
  static const CpuRules rules;
  return rules;
}

}  // namespace kbuild
