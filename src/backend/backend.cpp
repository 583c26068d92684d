#include "backend/backend.hpp"

#include <ranges>

#include "spec/flags.hpp"

namespace kbuild {

Strings flags_matching(const Strings& flags, const char* alone, const char* with_value) {
  std::vector<Strings> found;
  for (std::size_t i = 0; i < flags.size(); ++i) {
    if (match(flags[i], with_value) && i + 1 < flags.size()) {
      append_missing(found, {Strings{flags[i], flags[i + 1]}});
      ++i;
    } else if (forwards_next_flag(flags[i])) {
      ++i;
    } else if (match(flags[i], alone)) {
      append_missing(found, {Strings{flags[i]}});
    }
  }
  return std::ranges::to<Strings>(found | std::views::join);
}

DeviceImages read_images(const ElfFile& library) {
  DeviceImages images;
  for (const DeviceTraits& device : all_devices()) {
    append(images, rules_for(device.backend).read_images(library));
  }
  return images;
}

const BackendRules& rules_for(Backend backend) {
  switch (backend) {
    case Backend::cpu:
      return cpu_rules();
    case Backend::cuda:
      return cuda_rules();
    case Backend::rocm:
      return rocm_rules();
    default:
      throw Error("kbuild cannot compile for " + backend_name(backend));
  }
}

}  // namespace kbuild
