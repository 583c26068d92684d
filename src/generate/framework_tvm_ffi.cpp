#include "generate/framework.hpp"

namespace kbuild {
namespace {

class TvmFfiRules final : public FrameworkRules {
 public:
  std::string id_macro() const override { return "TVM_FFI_EXTENSION_NAME"; }

  std::string library_name(const Project& /*project*/, const Variant& /*variant*/,
                           const std::string& ops_id) const override {
    return ops_id + ".so";
  }

  FileSet package_files(const Project& project, const std::string& ops_id) const override {
    return with_ops_module(project, "tvm_ffi_ops.py.in", ops_id);
  }
};

}  // namespace

const FrameworkRules& tvm_ffi_rules() {
  static const TvmFfiRules rules;
  return rules;
}

}  // namespace kbuild
