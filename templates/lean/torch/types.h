// The real header without autograd, so that torch::empty and the like mean at::empty.
#pragma once

#include <ATen/ATen.h>

#define KBUILD_HOLLOW
#include_next <torch/types.h>
#undef KBUILD_HOLLOW
