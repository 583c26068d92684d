#include "saxpy.h"

int saxpy(float a, const float* x, float* y, int64_t count, void* /*stream*/) {
  for (int64_t i = 0; i < count; ++i) {
    y[i] += a * x[i];
  }
  return 0;
}
