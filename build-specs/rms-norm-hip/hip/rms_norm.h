#pragma once

#include <hip/hip_runtime_api.h>

#include <cstdint>

// Scales each row of `input` to a root mean square of one, then by `weight`.
hipError_t launch_rms_norm(float* out, const float* input, const float* weight, std::int64_t rows,
                           std::int64_t width, float epsilon, hipStream_t stream);
