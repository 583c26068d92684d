#include "generate/framework.hpp"
#include "support/resources.hpp"

namespace kbuild {
namespace {

class TorchRules final : public FrameworkRules {
 public:
  std::string id_macro() const override { return "TORCH_EXTENSION_NAME"; }

  Strings macros_taking_linked_id() const override {
    return {"TORCH_LIBRARY_EXPAND", "TORCH_LIBRARY_IMPL_EXPAND", "STABLE_TORCH_LIBRARY_EXPAND",
            "STABLE_TORCH_LIBRARY_IMPL_EXPAND", "REGISTER_EXTENSION"};
  }

  FileSet provided_sources() const override {
    return {{"torch-ext/registration.h", Blob(std::string(resource("templates/registration.h")))}};
  }

  std::string library_name(const Project& /*project*/, const Variant& /*variant*/,
                           const std::string& ops_id) const override {
    return ops_id + ".abi3.so";
  }

  FileSet package_files(const Project& project, const std::string& ops_id) const override {
    return with_ops_module(project, "torch_ops.py.in", ops_id);
  }
};

}  // namespace

const FrameworkRules& torch_rules() {
  static const TorchRules rules;
  return rules;
}

}  // namespace kbuild
