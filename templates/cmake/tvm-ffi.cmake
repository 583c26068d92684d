set(TVM_FFI "${TOOLCHAIN}/tvm-ffi")

include_directories(SYSTEM "${TVM_FFI}/include")
add_compile_options("$<$<COMPILE_LANGUAGE:CUDA>:-DENABLE_FP8;--expt-relaxed-constexpr>")

target_link_libraries(extension PRIVATE
  -Wl,--as-needed gomp -Wl,--no-as-needed "${TVM_FFI}/lib/libtvm_ffi.so")
