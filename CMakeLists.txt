cmake_minimum_required(VERSION 3.28)
project(kbuild VERSION 0.11.0 LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
# kbuild spends its time waiting for compilers, and its first build is part of a user's first run.
set(CMAKE_CXX_FLAGS_RELEASE "-O1")
option(KBUILD_SANITIZE "Build the tests and the fuzzer with Clang's sanitizers" OFF)
if(NOT KBUILD_SANITIZE)
  add_compile_options(-Wall -Wextra -Wconversion -Wshadow -Werror -Wno-missing-field-initializers)
endif()
add_compile_definitions(_GLIBCXX_ASSERTIONS)

find_package(CLI11 REQUIRED)
find_package(CURL REQUIRED)
find_library(iconv iconv REQUIRED)
find_package(LibArchive REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(inja REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(tomlplusplus REQUIRED)
find_package(yaml-cpp REQUIRED)
pkg_check_modules(system REQUIRED IMPORTED_TARGET libelf libgit2 liblz4 libzstd zlib)

# These folders list their own contents, so that adding a file is the whole change.
file(GLOB_RECURSE resources CONFIGURE_DEPENDS catalog/* templates/* python/kbuild/_torch_facts.py
     python/kbuild/_installer.py)
list(FILTER resources EXCLUDE REGEX "__pycache__")
file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS src/*)
file(GLOB command_sources CONFIGURE_DEPENDS tools/kbuild/*.cpp)
file(GLOB test_sources CONFIGURE_DEPENDS tests/unit/*.cpp)

add_custom_command(
  OUTPUT embedded.cpp
  COMMAND "${CMAKE_COMMAND}" "-DROOT=${PROJECT_SOURCE_DIR}" "-DVERSION=${PROJECT_VERSION}"
          "-DFILES=${resources}" -DOUTPUT=embedded.cpp -P "${PROJECT_SOURCE_DIR}/ci/embed.cmake"
  DEPENDS ${resources} ci/embed.cmake
  COMMENT "Embedding catalog/ and templates/"
  VERBATIM)

add_custom_command(
  OUTPUT code_digest.cpp
  COMMAND "${CMAKE_COMMAND}" "-DFILES=${library_sources}" -DOUTPUT=code_digest.cpp
          -P "${PROJECT_SOURCE_DIR}/ci/code-digest.cmake"
  DEPENDS ${library_sources} ci/code-digest.cmake
  COMMENT "Hashing src/"
  VERBATIM)

include(src/layers.cmake)

add_executable(kbuild ${command_sources})
target_link_libraries(kbuild PRIVATE kbuild_session kbuild_dependencies CLI11::CLI11)
target_precompile_headers(kbuild REUSE_FROM kbuild_support)

# kbuild looks for its helper programs beside itself as well as on PATH.
set(helpers "${PROJECT_BINARY_DIR}/libexec/kbuild")
file(MAKE_DIRECTORY "${helpers}")
find_program(bwrap bwrap REQUIRED)
file(CREATE_LINK "${bwrap}" "${helpers}/bwrap" SYMBOLIC)
# A copy: inside a conda environment it would trust that one's certificates and not the host's.
find_program(micromamba micromamba REQUIRED)
file(REMOVE "${helpers}/micromamba")
file(COPY_FILE "${micromamba}" "${helpers}/micromamba")

include(src/helpers.cmake)

# With build/python on PYTHONPATH, the Python package drives this build of the program.
set(package "${PROJECT_BINARY_DIR}/python/kbuild")
file(GLOB modules CONFIGURE_DEPENDS RELATIVE "${PROJECT_SOURCE_DIR}/python/kbuild" python/kbuild/*.py)
file(REMOVE_RECURSE "${package}")
file(MAKE_DIRECTORY "${package}/prefix")
file(CREATE_LINK "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}" "${package}/prefix/bin" SYMBOLIC)
foreach(module IN LISTS modules)
  file(CREATE_LINK "${PROJECT_SOURCE_DIR}/python/kbuild/${module}" "${package}/${module}" SYMBOLIC)
endforeach()

include(ci/install.cmake)

find_package(Catch2 3)
if(Catch2_FOUND)
  add_executable(unit_tests EXCLUDE_FROM_ALL ${test_sources})
  target_compile_options(unit_tests PRIVATE -O0)
  target_precompile_headers(unit_tests PRIVATE ci/precompiled.hpp <catch2/catch_test_macros.hpp>)
  target_link_libraries(unit_tests PRIVATE kbuild_session Catch2::Catch2WithMain)
endif()

if(KBUILD_SANITIZE)
  include(ci/sanitize.cmake)
endif()
