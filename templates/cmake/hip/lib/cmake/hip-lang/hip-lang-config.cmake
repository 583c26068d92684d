# CMake's HIP support insists on this package. ROCm's own would need the whole runtime installed,
# and cmake/rocm.cmake already sets what it would.
if(NOT TARGET hip-lang::device)
  add_library(hip-lang::device INTERFACE IMPORTED)
endif()
