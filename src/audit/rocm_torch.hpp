#pragma once

#include "toolchain/vendors.hpp"

namespace kbuild {

// The key in LayerFolders of the CUDA Torch that a ROCm one was derived from.
inline constexpr const char* cuda_torch_key = "cuda-torch";

// What can be said of libtorch_hip.so and libc10_hip.so without seeing them. From Torch 2.11 on
// they have the names of CUDA's two libraries, whose lists stand in for theirs.
class RocmTorch {
 public:
  explicit RocmTorch(const LayerFolders& layers);

  bool defines(const std::string& symbol) const;
  bool may_define(const std::string& symbol) const;

 private:
  bool declares_for_rocm_alone(const std::string& name) const;

  fs::path headers_;
  std::string cuda_symbols_;  // Each between two line breaks. Empty if they cannot stand in.
};

}  // namespace kbuild
