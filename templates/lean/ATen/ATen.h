// Stands in for the umbrella in device passes: the tensor core, and what the sources name.
#pragma once

#include <ATen/Dispatch.h>
#include <ATen/Tensor.h>
#include <c10/core/DeviceGuard.h>
#include <c10/util/irange.h>

#include <iostream>
#include <map>

// A device pass only has to accept the host code that calls these.
namespace at {
inline std::optional<Device> device_of(const Tensor& tensor);
inline std::optional<Device> device_of(const std::optional<Tensor>& tensor);
}  // namespace at

// An operator's header includes much that it does not use. Under this macro, that is left out.
#define KBUILD_HOLLOW
#include <ATen/TensorOperators.h>
#include <kbuild_operators.h>
#undef KBUILD_HOLLOW

#include <kbuild_named.h>
