# One module, with the macros and options that torch.utils.cpp_extension gives it.
set(TORCH "${TOOLCHAIN}/torch")

include_directories(SYSTEM "${TORCH}/include" "${TORCH}/include/torch/csrc/api/include")
add_compile_definitions(TORCH_API_INCLUDE_EXTENSION_H TORCH_EXTENSION_NAME=${MODULE_NAME})
if(TORCH_VERSION VERSION_LESS 2.9)
  # That pybind11 shares its types only between libraries that agree on these.
  add_compile_definitions(
    PYBIND11_COMPILER_TYPE="_gcc" PYBIND11_STDLIB="_libstdcpp" PYBIND11_BUILD_ABI="_cxxabi1018")
endif()

# C++ sources get Python's own options. GPU sources do not, so their assertions stay.
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG -fno-strict-overflow")
set(CMAKE_CUDA_FLAGS_RELEASE -O3)
set(CMAKE_HIP_FLAGS_RELEASE -O3)

set(libraries torch torch_cpu c10)
if(BACKEND STREQUAL "cuda")
  set(nvcc_flags
    -D__CUDA_NO_HALF_OPERATORS__ -D__CUDA_NO_HALF_CONVERSIONS__ -D__CUDA_NO_BFLOAT16_CONVERSIONS__
    -D__CUDA_NO_HALF2_OPERATORS__ --expt-relaxed-constexpr)
  add_compile_options("$<$<COMPILE_LANGUAGE:CUDA>:${nvcc_flags}>")
  list(APPEND libraries torch_cuda c10_cuda)
elseif(BACKEND STREQUAL "rocm")
  add_compile_definitions(USE_ROCM=1 HIPBLAS_V2)
  set(hip_flags
    -DCUDA_HAS_FP16=1 -D__HIP_NO_HALF_OPERATORS__=1 -D__HIP_NO_HALF_CONVERSIONS__=1
    -DHIP_ENABLE_WARP_SYNC_BUILTINS=1)
  add_compile_options("$<$<COMPILE_LANGUAGE:HIP>:${hip_flags}>")
  list(APPEND libraries torch_hip c10_hip)
endif()

# Empty stubs, which give the module its DT_NEEDED entries. Symbols resolve when it is loaded.
list(TRANSFORM libraries REPLACE "^.+$" "${TORCH}/lib/lib\\0.so")
file(GLOB openmp "${TORCH}/lib/libgomp*")
target_link_libraries(extension PRIVATE
  -Wl,--as-needed ${openmp} -Wl,--no-as-needed "${TOOLCHAIN}/python/lib/libtorch_python.so" ${libraries})
