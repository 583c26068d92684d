#pragma once

#include <string>

#include "spec/project.hpp"
#include "variant/variant.hpp"

namespace kbuild {

// What differs between frameworks in kbuild's code. Their flags and libraries are in
// templates/cmake/<framework>.cmake.
class FrameworkRules {
 public:
  virtual ~FrameworkRules() = default;

  // The macro through which sources learn the ops id. Empty if there is none.
  virtual std::string id_macro() const { return {}; }
  // The provided macros that, given that one as their first argument, can take the id from the
  // link.
  virtual Strings macros_taking_linked_id() const { return {}; }

  // Files that sources may include without the project having them.
  virtual FileSet provided_sources() const { return {}; }

  // The library's name in the variant. Empty if there is no library.
  virtual std::string library_name(const Project& project, const Variant& variant,
                                   const std::string& ops_id) const = 0;

  // Everything in the variant but the library and metadata.json.
  virtual FileSet package_files(const Project& project, const std::string& ops_id) const = 0;
};

const FrameworkRules& torch_rules();
const FrameworkRules& torch_extension_rules();
const FrameworkRules& torch_noarch_rules();
const FrameworkRules& mlx_noarch_rules();
const FrameworkRules& tvm_ffi_rules();
const FrameworkRules& library_rules();
const FrameworkRules& rules_for(Framework framework);

// The project's Python package, with an _ops.py from templates/python/<template_name>.
FileSet with_ops_module(const Project& project, std::string_view template_name,
                        const std::string& ops_id);

}  // namespace kbuild
