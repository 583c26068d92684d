#include <torch/library.h>

#include "registration.h"

void sort_rows(float* rows, int64_t count, int64_t length);
void sort_rows(int* rows, int64_t count, int64_t length);

static void sort(at::Tensor& rows) {
  TORCH_CHECK(rows.dim() == 2 && rows.is_contiguous() && rows.size(0) > 0 && rows.size(1) <= 72,
              "sort needs contiguous rows of at most 72 values");
  if (rows.is_floating_point()) {
    sort_rows(rows.data_ptr<float>(), rows.size(0), rows.size(1));
  } else {
    sort_rows(rows.data_ptr<int>(), rows.size(0), rows.size(1));
  }
}

TORCH_LIBRARY_EXPAND(TORCH_EXTENSION_NAME, ops) {
  ops.def("sort(Tensor! rows) -> ()");
  ops.impl("sort", c10::DispatchKey::CUDA, &sort);
}

REGISTER_EXTENSION(TORCH_EXTENSION_NAME)
