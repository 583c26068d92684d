#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAGuard.h>
#include <c10/cuda/CUDAStream.h>

#ifdef USE_ROCM
// The types that hipify puts in place of CUDA's guard and stream.
#include <ATen/hip/impl/HIPGuardImplMasqueradingAsCUDA.h>
#endif

#include "../torch-ext/swiglu.h"

namespace {

constexpr int64_t threads_per_block = 256;
constexpr int64_t max_blocks = 65535;

template <typename Scalar>
__global__ void swiglu_kernel(Scalar* out, const Scalar* gate, const Scalar* up, int64_t count) {
  const int64_t stride = gridDim.x * threads_per_block;
  for (int64_t i = blockIdx.x * threads_per_block + threadIdx.x; i < count; i += stride) {
    const float g = static_cast<float>(gate[i]);
    out[i] = static_cast<Scalar>(g / (1.0f + expf(-g)) * static_cast<float>(up[i]));
  }
}

template <typename Scalar>
void launch(at::Tensor& out, const at::Tensor& gate, const at::Tensor& up) {
  const int64_t needed = (out.numel() + threads_per_block - 1) / threads_per_block;
  const int64_t blocks = needed < max_blocks ? needed : max_blocks;
  // On Torch's current stream, so that graph capture sees the launch.
  const cudaStream_t stream = at::cuda::getCurrentCUDAStream();
  swiglu_kernel<<<blocks, threads_per_block, 0, stream>>>(out.data_ptr<Scalar>(),
                                                          gate.const_data_ptr<Scalar>(),
                                                          up.const_data_ptr<Scalar>(), out.numel());
  C10_CUDA_KERNEL_LAUNCH_CHECK();
}

}  // namespace

void swiglu_forward(at::Tensor& out, const at::Tensor& gate, const at::Tensor& up) {
  const at::cuda::OptionalCUDAGuard guard(out.device());
  switch (out.scalar_type()) {
    case at::kFloat:
      return launch<float>(out, gate, up);
    case at::kHalf:
      return launch<at::Half>(out, gate, up);
    case at::kBFloat16:
      return launch<at::BFloat16>(out, gate, up);
    default:
      TORCH_CHECK(false, "swiglu does not support ", out.scalar_type());
  }
}
