#include "release/default_variants.hpp"

#include "variant/selection.hpp"
#include "variant/variant_name.hpp"

namespace kbuild {

Strings default_variants_like(const ReleaseTree& tree) {
  using Kind = VariantName::Kind;
  const Catalog catalog = builtin_catalog();
  Strings names;
  for (const auto& [name, variant] : tree.variants) {
    const VariantName parts = VariantName::parse(name).value_or(VariantName{});
    if (parts.kind != Kind::torch && parts.kind != Kind::stable_abi) {
      continue;
    }
    for (Target target : catalog.targets) {
      if (parts.is_extension && !contains(target.release.pythons, parts.python)) {
        continue;
      }
      target.python = parts.is_extension ? std::optional(parts.python) : std::nullopt;
      if (variant.metadata.at("backend").at("type") == backend_name(target.compute.backend) &&
          is_default(target, catalog, {find_machine(parts.platform)})) {
        append_missing(names, {parts.kind == Kind::torch ? target.name()
                                                         : target.stable_abi_name(*parts.version)});
      }
    }
  }
  return names;
}

}  // namespace kbuild
