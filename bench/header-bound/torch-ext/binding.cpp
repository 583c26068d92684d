#include <torch/library.h>

#include "registration.h"

at::Tensor leaky(const at::Tensor& in, double slope);

TORCH_LIBRARY_EXPAND(TORCH_EXTENSION_NAME, ops) {
  ops.def("leaky(Tensor input, float slope) -> Tensor");
  ops.impl("leaky", c10::DispatchKey::CUDA, &leaky);
}

REGISTER_EXTENSION(TORCH_EXTENSION_NAME)
