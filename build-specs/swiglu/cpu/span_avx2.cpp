#include <immintrin.h>

#include "span.h"

namespace {

// exp(x) = 2^n * exp(r), where |r| <= ln(2) / 2 is small enough for a Taylor series.
__m256 exp8(__m256 x) {
  x = _mm256_max_ps(_mm256_set1_ps(-87.0F), _mm256_min_ps(_mm256_set1_ps(87.0F), x));
  const __m256 n = _mm256_round_ps(x * 1.44269504F, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
  const __m256 r = x - (n * 0.693147181F);
  __m256 series = _mm256_set1_ps(1.0F);
  for (int term = 7; term > 0; --term) {
    series = 1.0F + (series * r * (1.0F / static_cast<float>(term)));
  }
  return series * _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_cvtps_epi32(n + 127.0F), 23));
}

}  // namespace

void swiglu_span_avx2(float* out, const float* gate, const float* up, std::int64_t count) {
  std::int64_t i = 0;
  for (; i + 8 <= count; i += 8) {
    const __m256 g = _mm256_loadu_ps(gate + i);
    _mm256_storeu_ps(out + i, g / (1.0F + exp8(-g)) * _mm256_loadu_ps(up + i));
  }
  swiglu_span(out + i, gate + i, up + i, count - i);
}
