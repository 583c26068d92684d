#include <ATen/core/Tensor.h>
#include <c10/core/DeviceGuard.h>
#include <c10/hip/HIPException.h>
#include <c10/hip/HIPStream.h>
#include <torch/library.h>

#include "../hip/rms_norm.h"
#include "registration.h"

namespace {

void rms_norm(at::Tensor& out, const at::Tensor& input, const at::Tensor& weight, double epsilon) {
  for (const at::Tensor& tensor : {out, input, weight}) {
    TORCH_CHECK(tensor.is_contiguous(), "rms_norm needs contiguous tensors");
    TORCH_CHECK(tensor.scalar_type() == at::kFloat, "rms_norm needs float32 tensors");
    TORCH_CHECK(tensor.device() == input.device(), "rms_norm needs tensors on one device");
  }
  TORCH_CHECK(out.sizes() == input.sizes(), "out and input must have one shape");
  TORCH_CHECK(weight.numel() == input.size(-1), "weight must be as long as a row of input");
  if (input.numel() == 0) {
    return;
  }
  const c10::DeviceGuard guard(input.device());
  C10_HIP_CHECK(launch_rms_norm(out.data_ptr<float>(), input.const_data_ptr<float>(),
                                weight.const_data_ptr<float>(), input.numel() / weight.numel(),
                                weight.numel(), static_cast<float>(epsilon),
                                c10::hip::getCurrentHIPStream().stream()));
}

}  // namespace

TORCH_LIBRARY_EXPAND(TORCH_EXTENSION_NAME, ops) {
  ops.def("rms_norm(Tensor! out, Tensor input, Tensor weight, float epsilon) -> ()");
  ops.impl("rms_norm", c10::DispatchKey::CUDA, &rms_norm);
}

REGISTER_EXTENSION(TORCH_EXTENSION_NAME)
