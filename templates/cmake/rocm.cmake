# CMake would carry on without the flags that it knows for Clang.
if(CMAKE_HIP_COMPILER_LOADED AND NOT CMAKE_HIP_COMPILER_ID STREQUAL "Clang")
  file(READ "${PROJECT_BINARY_DIR}/CMakeFiles/CMakeConfigureLog.yaml" log)
  message(FATAL_ERROR "The HIP compiler does not work:\n${log}")
endif()

set(ROCM "${TOOLCHAIN}/rocm")
set(CMAKE_HIP_STANDARD ${CMAKE_CXX_STANDARD})

# From ROCm 10 on, HIP's version is not ROCm's.
file(READ "${ROCM}/include/hip/hip_version.h" header)
string(REGEX MATCH "HIP_VERSION_MAJOR +([0-9]+).*#define HIP_VERSION_MINOR +([0-9]+)" _ "${header}")
set(RUNTIME_MAJOR ${CMAKE_MATCH_1})
if(torch_libraries)
  math(EXPR hip_version "${CMAKE_MATCH_1} * 100 + ${CMAKE_MATCH_2}")
  add_compile_definitions(TORCH_HIP_VERSION=${hip_version})
endif()

if(NOT DEFINED MODULE_NAME)
  add_compile_definitions(ROCM_KERNEL)
endif()
add_compile_definitions(__HIP_PLATFORM_AMD__=1)
# From ROCm 10.1 on, hipCUB, rocPRIM and rocThrust have a folder of their own.
if(EXISTS "${ROCM}/include/hipccl")
  include_directories(SYSTEM "${ROCM}/include/hipccl")
endif()
include_directories(SYSTEM "${ROCM}/include")

# From Clang 18 on, templates such as const_data_ptr<T> get other names than GCC gave them in Torch.
if(DEFINED TORCH)
  add_compile_options($<$<COMPILE_LANGUAGE:HIP>:-fclang-abi-compat=17>)
endif()

target_link_libraries(extension PRIVATE "${ROCM}/lib/libamdhip64.so")

# Adds the step that writes ${HIPIFIED}. The variable `compiled` lists the files compiled from there.
function(hipify compiled)
  list(TRANSFORM ${compiled} PREPEND "${HIPIFIED}/" OUTPUT_VARIABLE outputs)
  file(GLOB_RECURSE inputs "${SOURCES}/*")
  list(FILTER inputs EXCLUDE REGEX "[][|$]")
  if(NOT DEFINED MODULE_NAME)
    set(option --beside-originals)
  endif()
  add_custom_command(
    OUTPUT "${PROJECT_BINARY_DIR}/hipify.stamp" ${outputs}
    COMMAND ${PYTHON} "${PROJECT_SOURCE_DIR}/cmake/hipify_sources.py"
            "${TOOLCHAIN}/torch/utils" "${SOURCES}" "${HIPIFIED}" hipify.stamp ${option}
    DEPENDS ${inputs}
    COMMENT "Hipifying"
    VERBATIM)
  # One target runs the step for all the others, which would race otherwise.
  add_custom_target(hipify DEPENDS "${PROJECT_BINARY_DIR}/hipify.stamp")
endfunction()

# For a target whose sources are in ${HIPIFIED}. Those that are portable are compiled from src/.
function(use_hipified target language)
  add_dependencies(${target} hipify)
  set_property(TARGET ${target} PROPERTY ${language}_COMPILER_LAUNCHER
    ${PYTHON} "${PROJECT_SOURCE_DIR}/cmake/as_written.py" "${TOOLCHAIN}/torch/utils" "${SOURCES}"
    "${HIPIFIED}" --)
endfunction()

# Links the objects in the variable `objects` into one, whose device code is complete.
function(device_link output objects flags)
  file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/device")
  string(TOUPPER "${CMAKE_BUILD_TYPE}" build_type)
  separate_arguments(build_flags UNIX_COMMAND "${CMAKE_HIP_FLAGS} ${CMAKE_HIP_FLAGS_${build_type}}")
  add_custom_command(
    OUTPUT ${output}
    COMMAND ${PYTHON} "${PROJECT_SOURCE_DIR}/cmake/hip_link.py" "${CMAKE_HIP_COMPILER}" ${build_flags}
            ${${flags}} -Qunused-arguments -fgpu-rdc --hip-link -no-hip-rt -r ${${objects}} -o ${output}
    DEPENDS ${${objects}}
    COMMENT "Linking device code"
    COMMAND_EXPAND_LISTS VERBATIM)
  target_sources(extension PRIVATE "${PROJECT_BINARY_DIR}/${output}")
endfunction()
