# Line tables that name each file from the project's root, also where hipify's copy is compiled.

# A debug build has more than line tables already.
if(NOT CMAKE_BUILD_TYPE STREQUAL "Debug")
  add_compile_options(
    $<$<COMPILE_LANGUAGE:C,CXX>:-g1>
    "$<$<COMPILE_LANGUAGE:CUDA>:-lineinfo;-Xcompiler=-g1>"
    $<$<COMPILE_LANGUAGE:HIP>:-gline-tables-only>)
endif()

# The last one that matches wins.
foreach(map "${PROJECT_BINARY_DIR}=." "${PROJECT_BINARY_DIR}/hip/=" "${SOURCES}/=")
  add_compile_options("$<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=>-fdebug-prefix-map=${map}")
endforeach()

set(CMAKE_CUDA_COMPILER_LAUNCHER
  ${PYTHON} "${PROJECT_SOURCE_DIR}/cmake/relative_ptx.py" "${CMAKE_COMMAND}" "${SOURCES}"
  "${TOOLCHAIN}")
