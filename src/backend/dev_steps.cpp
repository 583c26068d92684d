#include "backend/dev_steps.hpp"

namespace kbuild {

DeviceCode describe_code(FileSet files, const Blob& code,
                         const std::vector<DeviceSymbol>& symbols) {
  DeviceCode described{.files = std::move(files), .code = code};
  for (const auto& [name, kind, is_shared, is_demoted, literal] : symbols) {
    // The rest are a function's own, or the compiler's.
    const bool is_at_file_scope = !name.empty() && !name.starts_with("_ZZ") &&
                                  !name.starts_with("__") && !name.contains('$') &&
                                  !name.starts_with('.');
    if (kind == DeviceSymbol::Kind::kernel) {
      append_missing(described.kernels, {name});
    } else if (kind != DeviceSymbol::Kind::function && is_at_file_scope && !is_shared) {
      described.variables.push_back(name);
    }
  }
  return described;
}

}  // namespace kbuild
