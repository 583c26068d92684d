#include "network.cuh"

void sort_rows(float* rows, int64_t count, int64_t length) {
  sort_rows_up_to<72>(rows, count, length);
}
