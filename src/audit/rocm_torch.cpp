#include "audit/rocm_torch.hpp"

#include "audit/abi.hpp"
#include "audit/mangled_names.hpp"
#include "support/files.hpp"

namespace kbuild {
namespace {

bool speaks_of_rocm(const std::string& name) {
  return match(name,
               "(|.*[^a-z])(i?hip|miopen|rccl|roc(m|blas|solver|sparse)).*|.*(HIP|Hip|ROCM|ROCm).*")
      .has_value();
}

std::string with_cudas_types(std::string symbol) {
  for (const auto& [hip, cuda] :
       {std::pair("12ihipStream_t", "11CUstream_st"), std::pair("11ihipEvent_t", "10CUevent_st"),
        std::pair("10hipError_t", "9cudaError")}) {
    symbol = replace_all(symbol, hip, cuda);
  }
  return symbol;
}

}  // namespace

RocmTorch::RocmTorch(const LayerFolders& layers) {
  if (!layers.contains("torch") || !layers.contains(cuda_torch_key)) {
    return;
  }
  headers_ = layers.at("torch") / "include";
  if (read_file(headers_ / "c10/hip/HIPStream.h").contains("namespace c10::cuda")) {
    for (const char* list : {"libc10_cuda.so.txt", "libtorch_cuda.so.txt"}) {
      cuda_symbols_ += "\n" + read_file(layers.at(cuda_torch_key) / "symbols" / list);
    }
  }
}

bool RocmTorch::defines(const std::string& symbol) const {
  return is_torch_symbol(symbol) && cuda_symbols_.contains("\n" + with_cudas_types(symbol) + "\n");
}

bool RocmTorch::may_define(const std::string& symbol) const {
  if (!is_torch_symbol(symbol)) {
    return false;
  }
  // Only the name counts: no library has TensorBase::data_ptr<__hip_bfloat16>.
  const QualifiedName name = qualified_name_of(symbol);
  const std::string spelled = join(name.parts, "::");
  if (speaks_of_rocm(spelled)) {
    return true;
  }
  if (cuda_symbols_.empty()) {
    return match(spelled,
                 ".*(cuda|Cuda|CUDA|nccl|NCCL).*|at::(native|sparse_csr)::.*|"
                 "torch::autograd::(Gather|Scatter).*")
        .has_value();
  }
  return (speaks_of_rocm(with_cudas_types(symbol)) &&
          cuda_symbols_.contains("\n" + name.mangled)) ||
         declares_for_rocm_alone(name.parts.back());
}

bool RocmTorch::declares_for_rocm_alone(const std::string& name) const {
  for (const char* folder : {"ATen/hip", "c10/hip"}) {
    for (const auto& entry : fs::recursive_directory_iterator(headers_ / folder)) {
      const std::string text = entry.is_regular_file() ? read_file(entry.path()) : "";
      for (std::size_t at = 0; (at = text.find("USE_ROCM", at + 1)) != std::string::npos;) {
        const std::string_view guarded =
            std::string_view(text).substr(at, text.find("#endif", at) - at);
        if (guarded.contains("_API ") && guarded.contains(" " + name + "(")) {
          return true;
        }
      }
    }
  }
  return false;
}

}  // namespace kbuild
