#include <torch/library.h>

#include "registration.h"
#include "swiglu.h"

namespace {

void swiglu(at::Tensor& out, const at::Tensor& gate, const at::Tensor& up) {
  for (const at::Tensor& tensor : {out, gate, up}) {
    TORCH_CHECK(tensor.is_contiguous(), "swiglu needs contiguous tensors");
    TORCH_CHECK(tensor.sizes() == gate.sizes(), "swiglu needs tensors of one shape");
    TORCH_CHECK(tensor.scalar_type() == gate.scalar_type(), "swiglu needs tensors of one type");
    TORCH_CHECK(tensor.device() == gate.device(), "swiglu needs tensors on one device");
  }
  if (out.numel() > 0) {
    swiglu_forward(out, gate, up);
  }
}

}  // namespace

TORCH_LIBRARY_EXPAND(TORCH_EXTENSION_NAME, ops) {
  ops.def("swiglu(Tensor! out, Tensor gate, Tensor up) -> ()");
#ifdef CPU_KERNEL
  ops.impl("swiglu", c10::DispatchKey::CPU, &swiglu);
#else
  // Torch dispatches ROCm tensors as CUDA ones.
  ops.impl("swiglu", c10::DispatchKey::CUDA, &swiglu);
#endif
}

REGISTER_EXTENSION(TORCH_EXTENSION_NAME)
