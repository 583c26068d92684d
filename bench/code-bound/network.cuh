// Sorts short rows in registers. The unrolled networks make code generation most of the compile.
#pragma once

#include <c10/cuda/CUDAStream.h>

// Odd-even transposition: `Length` rounds, each over alternate neighbours.
template <typename Scalar, int Length>
__global__ void sort_kernel(Scalar* rows, int64_t count) {
  const int64_t row = blockIdx.x * static_cast<int64_t>(blockDim.x) + threadIdx.x;
  if (row >= count) {
    return;
  }
  Scalar values[Length];
#pragma unroll
  for (int i = 0; i < Length; ++i) {
    values[i] = rows[row * Length + i];
  }
#pragma unroll
  for (int round = 0; round < Length; ++round) {
#pragma unroll
    for (int i = 0; i + 1 < Length; ++i) {
      if (i % 2 == round % 2) {
        const Scalar low = min(values[i], values[i + 1]);
        values[i + 1] = max(values[i], values[i + 1]);
        values[i] = low;
      }
    }
  }
#pragma unroll
  for (int i = 0; i < Length; ++i) {
    rows[row * Length + i] = values[i];
  }
}

template <int Length, typename Scalar>
void sort_rows_up_to(Scalar* rows, int64_t count, int64_t length) {
  if (length == Length) {
    sort_kernel<Scalar, Length>
        <<<(count + 63) / 64, 64, 0, c10::cuda::getCurrentCUDAStream()>>>(rows, count);
  } else if constexpr (Length > 2) {
    sort_rows_up_to<Length - 1>(rows, count, length);
  }
}
