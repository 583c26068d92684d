// No Torch header is included here, so each architecture compiles in about a second.
#include <hip/hip_runtime.h>

#include "rms_norm.h"

namespace {

constexpr int lanes = 64;
constexpr std::int64_t max_blocks = 65535;

// One wavefront takes a row, so the sum needs neither shared memory nor a barrier.
__global__ __launch_bounds__(lanes) void rms_norm(float* out, const float* input,
                                                  const float* weight, std::int64_t rows,
                                                  std::int64_t width, float epsilon) {
  for (std::int64_t row = blockIdx.x; row < rows; row += gridDim.x) {
    const float* values = input + row * width;
    float squares = 0.0f;
    for (std::int64_t i = threadIdx.x; i < width; i += lanes) {
      squares += values[i] * values[i];
    }
    for (int distance = lanes / 2; distance > 0; distance /= 2) {
      squares += __shfl_xor(squares, distance, lanes);
    }
    const float scale = rsqrtf(squares / static_cast<float>(width) + epsilon);
    for (std::int64_t i = threadIdx.x; i < width; i += lanes) {
      out[row * width + i] = values[i] * scale * weight[i];
    }
  }
}

}  // namespace

hipError_t launch_rms_norm(float* out, const float* input, const float* weight, std::int64_t rows,
                           std::int64_t width, float epsilon, hipStream_t stream) {
  const auto blocks = static_cast<unsigned>(rows < max_blocks ? rows : max_blocks);
  rms_norm<<<blocks, lanes, 0, stream>>>(out, input, weight, rows, width, epsilon);
  return hipGetLastError();
}
