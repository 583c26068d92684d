#include "backend/backend.hpp"

namespace kbuild {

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
