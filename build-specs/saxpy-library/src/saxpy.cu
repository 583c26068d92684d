#include <cuda_runtime.h>

#include "saxpy.h"

namespace {

constexpr int64_t threads = 256;
constexpr int64_t blocks = 1024;

__global__ void saxpy_kernel(float a, const float* x, float* y, int64_t count) {
  for (int64_t i = blockIdx.x * threads + threadIdx.x; i < count; i += blocks * threads) {
    y[i] += a * x[i];
  }
}

}  // namespace

int saxpy(float a, const float* x, float* y, int64_t count, void* stream) {
  saxpy_kernel<<<blocks, threads, 0, static_cast<cudaStream_t>(stream)>>>(a, x, y, count);
  return cudaGetLastError();
}
