#include "generate/framework.hpp"

#include "generate/render.hpp"
#include "support/resources.hpp"

namespace kbuild {

const FrameworkRules& rules_for(Framework framework) {
  switch (framework) {
    case Framework::torch:
      return torch_rules();
    case Framework::torch_extension:
      return torch_extension_rules();
    case Framework::torch_noarch:
      return torch_noarch_rules();
    case Framework::mlx_noarch:
      return mlx_noarch_rules();
    case Framework::tvm_ffi:
      return tvm_ffi_rules();
    case Framework::library:
      break;
  }
  return library_rules();
}

FileSet with_ops_module(const Project& project, std::string_view template_name,
                        const std::string& ops_id) {
  FileSet files = project.package;
  files.insert_or_assign("_ops.py",
                         Blob(render("python/" + std::string(template_name),
                                     {{"ops_id", ops_id},
                                      {"loader", resource("templates/python/vendor_loader.py")}})));
  return files;
}

}  // namespace kbuild
