// A small kernel written the usual way, so that nearly all of its compile is Torch's headers.
#include <ATen/cuda/CUDAContext.h>
#include <torch/all.h>

template <typename Scalar>
__global__ void leaky_kernel(Scalar* out, const Scalar* in, float slope, int64_t count) {
  const int64_t i = blockIdx.x * static_cast<int64_t>(blockDim.x) + threadIdx.x;
  if (i < count) {
    const float x = static_cast<float>(in[i]);
    out[i] = static_cast<Scalar>(x > 0 ? x : slope * x);
  }
}

torch::Tensor leaky(const torch::Tensor& in, double slope) {
  TORCH_CHECK(in.is_contiguous() && in.numel() > 0, "leaky needs a contiguous, non-empty tensor");
  const c10::DeviceGuard guard(in.device());
  torch::Tensor out = torch::empty_like(in);
  AT_DISPATCH_FLOATING_TYPES_AND2(at::kHalf, at::kBFloat16, in.scalar_type(), "leaky", [&] {
    leaky_kernel<<<(in.numel() + 255) / 256, 256, 0, at::cuda::getCurrentCUDAStream()>>>(
        out.data_ptr<scalar_t>(), in.const_data_ptr<scalar_t>(), slope, in.numel());
  });
  return out;
}
