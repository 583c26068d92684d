#include "generate/framework.hpp"

namespace kbuild {
namespace {

class NoarchRules final : public FrameworkRules {
 public:
  explicit NoarchRules(std::string_view ops_template) : ops_template_(ops_template) {}

  std::string library_name(const Project& /*project*/, const Variant& /*variant*/,
                           const std::string& /*ops_id*/) const override {
    return {};
  }

  FileSet package_files(const Project& project, const std::string& ops_id) const override {
    return with_ops_module(project, ops_template_, ops_id);
  }

 private:
  std::string_view ops_template_;
};

}  // namespace

const FrameworkRules& torch_noarch_rules() {
  static const NoarchRules rules("torch_noarch_ops.py.in");
  return rules;
}

const FrameworkRules& mlx_noarch_rules() {
  static const NoarchRules rules("mlx_noarch_ops.py.in");
  return rules;
}

}  // namespace kbuild
