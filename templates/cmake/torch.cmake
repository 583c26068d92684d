set(TORCH "${TOOLCHAIN}/torch")

include_directories(SYSTEM
  "${TORCH}/include" "${TORCH}/include/torch/csrc/api/include" "${TOOLCHAIN}/base/include/python")
add_compile_definitions(
  Py_LIMITED_API=0x03090000 USE_DISTRIBUTED USE_C10D_GLOO USE_RPC USE_TENSORPIPE)
set(torch_libraries torch torch_cpu c10)

if(BACKEND STREQUAL "cuda")
  add_compile_definitions(USE_CUDA=1 USE_C10D_NCCL)
  set(nvcc_flags -DENABLE_FP8 -DONNX_NAMESPACE=onnx_c2 --expt-relaxed-constexpr --expt-extended-lambda)
  foreach(warning
      bad_friend_decl base_class_has_different_dll_interface cc_clobber_ignored
      dll_interface_conflict_dllexport_assumed dll_interface_conflict_none_assumed
      field_without_dll_interface)
    list(APPEND nvcc_flags -Xcudafe=--diag_suppress=${warning})
  endforeach()
  add_compile_options("$<$<COMPILE_LANGUAGE:CUDA>:${nvcc_flags}>")
  list(APPEND torch_libraries torch_cuda c10_cuda)
elseif(BACKEND STREQUAL "rocm")
  string(REGEX MATCH "([0-9]+)\\.([0-9]+)" _ "${SDK_VERSION}")
  math(EXPR rocm_version "${CMAKE_MATCH_1} * 10000 + ${CMAKE_MATCH_2} * 100")
  add_compile_definitions(
    USE_ROCM=1 ROCM_VERSION=${rocm_version} CAFFE2_USE_MIOPEN
    CUDA_HAS_FP16=1 HIPBLAS_V2 HIP_ENABLE_WARP_SYNC_BUILTINS
    THRUST_DEVICE_SYSTEM=THRUST_DEVICE_SYSTEM_HIP __HIP_NO_HALF_CONVERSIONS__=1
    __HIP_NO_HALF_OPERATORS__=1)
  list(APPEND torch_libraries torch_hip c10_hip)
endif()

# Empty stubs, which give the library its DT_NEEDED entries. Symbols resolve when it is loaded.
list(TRANSFORM torch_libraries REPLACE "^.+$" "${TORCH}/lib/lib\\0.so")
# OpenMP comes from Torch's own runtime, and only if a source uses it.
file(GLOB openmp "${TORCH}/lib/libgomp*")
target_link_libraries(extension PRIVATE
  -Wl,--as-needed ${openmp} -Wl,--no-as-needed ${torch_libraries})
