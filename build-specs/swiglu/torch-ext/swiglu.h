#pragma once

// Far quicker to compile than <torch/all.h>.
#include <ATen/core/Tensor.h>

// out = silu(gate) * up, for contiguous tensors of one shape, type and device.
void swiglu_forward(at::Tensor& out, const at::Tensor& gate, const at::Tensor& up);
