# The compilers, where kbuild's sandbox mounts them.

set(TOOLCHAIN /opt/kbuild)
file(GLOB GCC_TRIPLE RELATIVE "${TOOLCHAIN}/gcc" "${TOOLCHAIN}/gcc/*-conda-linux-gnu")
set(PYTHON "${TOOLCHAIN}/base/bin/python" -B -S)

set(CMAKE_C_COMPILER "${TOOLCHAIN}/gcc/bin/${GCC_TRIPLE}-gcc")
set(CMAKE_CXX_COMPILER "${TOOLCHAIN}/gcc/bin/${GCC_TRIPLE}-g++")
set(CMAKE_ASM_COMPILER "${CMAKE_C_COMPILER}")

set(CMAKE_CUDA_COMPILER "${TOOLCHAIN}/cuda/bin/nvcc")
set(CMAKE_CUDA_HOST_COMPILER "${CMAKE_CXX_COMPILER}")
set(CMAKE_CUDA_FLAGS_DEBUG_INIT "-G")
set(CMAKE_CUDA_RUNTIME_LIBRARY None)
# In a cross build, the toolkit's own headers serve, and the runtime has a layer of its own.
file(GLOB CUDA "${TOOLCHAIN}/cuda/targets/*-linux")
set(CUDA_LIBRARIES "${CUDA}/lib")
if(EXISTS "${TOOLCHAIN}/cuda-target")
  set(CUDA_LIBRARIES "${TOOLCHAIN}/cuda-target/lib")
  cmake_path(GET CUDA FILENAME folder)
  set(CMAKE_CUDA_FLAGS_INIT "--target-directory=${folder}")
  # Only for the program with which CMake identifies nvcc.
  set(ENV{NVCC_APPEND_FLAGS} "--cudart=shared --cudadevrt=none -L${CUDA_LIBRARIES}")
endif()

set(CMAKE_HIP_COMPILER "${TOOLCHAIN}/rocm/llvm/bin/clang")
set(CMAKE_HIP_PLATFORM amd)
set(CMAKE_HIP_COMPILER_ROCM_ROOT "${CMAKE_CURRENT_LIST_DIR}/hip")
set(CMAKE_HIP_RUNTIME_LIBRARY None)
string(JOIN " " CMAKE_HIP_FLAGS_INIT
  --driver-mode=g++
  --no-default-config
  "--target=${GCC_TRIPLE}"
  "--gcc-toolchain=${TOOLCHAIN}/gcc"
  "--sysroot=${TOOLCHAIN}/gcc/${GCC_TRIPLE}/sysroot"
  "--rocm-path=${TOOLCHAIN}/rocm")
# Clang only compiles here, so CMake must identify it without linking.
set(CMAKE_HIP_COMPILER_ID_TEST_FLAGS_FIRST "-c -v")

# Every target names its own architectures. These only keep CMake from looking for a GPU.
set(CMAKE_CUDA_ARCHITECTURES OFF)
set(CMAKE_HIP_ARCHITECTURES OFF)

# The compilers are pinned, so test compiles would tell nothing new. Without them CMake also adds no
# library of its own to the link.
foreach(language C CXX CUDA HIP)
  set(CMAKE_${language}_COMPILER_FORCED ON)
endforeach()

set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_SKIP_RPATH ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
