# CMake would carry on without the flags that it knows for Clang.
if(CMAKE_HIP_COMPILER_LOADED AND NOT CMAKE_HIP_COMPILER_ID STREQUAL "Clang")
  file(READ "${PROJECT_BINARY_DIR}/CMakeFiles/CMakeConfigureLog.yaml" log)
  message(FATAL_ERROR "The HIP compiler does not work:\n${log}")
endif()

set(ROCM "${TOOLCHAIN}/rocm")
set(CMAKE_HIP_STANDARD ${CMAKE_CXX_STANDARD})

add_compile_definitions(ROCM_KERNEL __HIP_PLATFORM_AMD__=1)
include_directories(SYSTEM "${ROCM}/include")

target_link_libraries(extension PRIVATE "${ROCM}/lib/libamdhip64.so")

# Adds the step that writes ${HIPIFIED}. The variable `compiled` lists the files compiled from there.
function(hipify compiled)
  list(TRANSFORM ${compiled} PREPEND "${HIPIFIED}/" OUTPUT_VARIABLE outputs)
  file(GLOB_RECURSE inputs "${SOURCES}/*")
  list(FILTER inputs EXCLUDE REGEX "[][|$]")
  add_custom_command(
    OUTPUT "${PROJECT_BINARY_DIR}/hipify.stamp" ${outputs}
    COMMAND "${TOOLCHAIN}/base/bin/python" -B "${PROJECT_SOURCE_DIR}/cmake/hipify.py"
            "${TOOLCHAIN}/torch/utils" "${SOURCES}" "${HIPIFIED}" hipify.stamp
    DEPENDS ${inputs}
    COMMENT "Hipifying"
    VERBATIM)
  # One target runs the step for all the others, which would race otherwise.
  add_custom_target(hipify DEPENDS "${PROJECT_BINARY_DIR}/hipify.stamp")
endfunction()
