#include "generate/framework.hpp"

namespace kbuild {
namespace {

class TorchNoarchRules final : public FrameworkRules {
 public:
  std::string library_name(const Spec& /*spec*/, const Variant& /*variant*/,
                           const std::string& /*ops_id*/) const override {
    return {};
  }

  FileSet package_files(const Project& project, const std::string& ops_id) const override {
    return with_ops_module(project, "torch_noarch_ops.py.in", ops_id);
  }
};

}  // namespace

const FrameworkRules& torch_noarch_rules() {
  static const TorchNoarchRules rules;
  return rules;
}

}  // namespace kbuild
