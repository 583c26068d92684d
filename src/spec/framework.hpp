#pragma once

#include <cstdint>

#include "platform/backend.hpp"
#include "support/names.hpp"

namespace kbuild {

// Each is also the name of its table in the spec.
enum class Framework : std::uint8_t { torch, torch_noarch, tvm_ffi, library, mlx_noarch };
inline constexpr EnumNames<Framework, 5> framework_name{
    {"torch", "torch-noarch", "tvm-ffi", "library", "mlx-noarch"}};

inline bool is_noarch(Framework framework) {
  return framework == Framework::torch_noarch || framework == Framework::mlx_noarch;
}

}  // namespace kbuild
