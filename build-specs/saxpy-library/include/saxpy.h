#pragma once

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// y[i] += a * x[i]. On a GPU the pointers are device memory and the work is queued on `stream`.
// Returns 0, or the CUDA or HIP error code.
int saxpy(float a, const float* x, float* y, int64_t count, void* stream);

#ifdef __cplusplus
}
#endif
