set(CUDA "${TOOLCHAIN}/cuda/targets/x86_64-linux")
set(CMAKE_CUDA_STANDARD ${CMAKE_CXX_STANDARD})

add_compile_definitions(CUDA_KERNEL)
# CUDA 13 moved CUB and Thrust to include/cccl.
include_directories(SYSTEM "${CUDA}/include" "${CUDA}/include/cccl")

target_link_libraries(extension PRIVATE "${CUDA}/lib/libcudart.so")
