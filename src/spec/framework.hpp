#pragma once

#include <cstdint>

#include "platform/backend.hpp"
#include "support/names.hpp"

namespace kbuild {

// Each is also the name of its table in the spec.
enum class Framework : std::uint8_t {
  torch,
  torch_noarch,
  tvm_ffi,
  library,
  mlx_noarch,
  torch_extension
};
inline constexpr EnumNames<Framework, 6> framework_name{
    {"torch", "torch-noarch", "tvm-ffi", "library", "mlx-noarch", "torch-extension"}};

// The one whose rows of the catalog it is built with.
inline Framework built_against(Framework framework) {
  return framework == Framework::torch_extension ? Framework::torch : framework;
}

inline bool is_noarch(Framework framework) {
  return framework == Framework::torch_noarch || framework == Framework::mlx_noarch;
}

}  // namespace kbuild
