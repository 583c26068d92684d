#pragma once

#include <cmath>
#include <cstdint>

// Static, so that each file keeps the copy that was compiled with its own instruction set.
template <typename Scalar>
static void swiglu_span(Scalar* out, const Scalar* gate, const Scalar* up, std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) {
    const float g = gate[i];
    out[i] = g / (1.0F + expf(-g)) * static_cast<float>(up[i]);
  }
}

void swiglu_span_avx2(float* out, const float* gate, const float* up, std::int64_t count);
