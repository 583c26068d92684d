# Runs at install time: bundles the libraries, and writes the files that kbuild itself generates.
cmake_policy(VERSION 3.28)

set(prefix "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}")

# A conda package's record names its files and its licence, and says where it was unpacked.
function(credit_packages files)
  file(GLOB records "${environment}/conda-meta/*.json")
  set(credits "")
  foreach(record IN LISTS records)
    file(READ "${record}" json)
    foreach(path IN LISTS files)
      string(FIND "${json}" "\"${path}\"" position)
      if(position EQUAL -1)
        continue()
      endif()
      cmake_path(GET record STEM LAST_ONLY package)
      string(JSON unpacked ERROR_VARIABLE absent GET "${json}" extracted_package_dir)
      set(license "see conda-forge")
      if(EXISTS "${unpacked}/info/index.json")
        file(READ "${unpacked}/info/index.json" index)
        string(JSON license ERROR_VARIABLE absent GET "${index}" license)
      endif()
      if(EXISTS "${unpacked}/info/licenses")
        file(INSTALL "${unpacked}/info/licenses/" MESSAGE_NEVER
             DESTINATION "${CMAKE_INSTALL_PREFIX}/share/doc/kbuild/licenses/${package}")
      endif()
      string(APPEND credits "${package}: ${license}\n")
      break()
    endforeach()
  endforeach()
  file(WRITE "${prefix}/share/doc/kbuild/THIRD-PARTY"
       "kbuild includes files of these packages, whose recipes and sources are at "
       "https://github.com/conda-forge.\n\n${credits}")
endfunction()

# These commands store nothing, but kbuild wants to know where it would.
set(ENV{KBUILD_HOME} "${prefix}/unused")

function(generate path)
  cmake_path(GET path PARENT_PATH folder)
  file(MAKE_DIRECTORY "${prefix}/${folder}")
  execute_process(COMMAND "${prefix}/bin/kbuild" ${ARGN} OUTPUT_FILE "${prefix}/${path}"
                  COMMAND_ERROR_IS_FATAL ANY)
  set(CMAKE_INSTALL_MANIFEST_FILES ${CMAKE_INSTALL_MANIFEST_FILES} "${CMAKE_INSTALL_PREFIX}/${path}"
      PARENT_SCOPE)
endfunction()

# What the host provides, glibc above all, stays the host's.
file(GET_RUNTIME_DEPENDENCIES
     EXECUTABLES "${built_kbuild}" "${built_bwrap}"
     RESOLVED_DEPENDENCIES_VAR libraries
     CONFLICTING_DEPENDENCIES_PREFIX conflicts
     POST_EXCLUDE_REGEXES "^/(usr/)?lib(64)?/")
foreach(name IN LISTS conflicts_FILENAMES)
  list(GET conflicts_${name} 0 library)
  list(APPEND libraries "${library}")
endforeach()

# The header-only libraries are compiled in.
set(bundled bin/bwrap bin/micromamba include/CLI/CLI.hpp include/inja/inja.hpp
            include/nlohmann/json.hpp)
foreach(library IN LISTS libraries)
  cmake_path(GET library FILENAME name)
  file(REAL_PATH "${library}" real)
  file(INSTALL "${real}" TYPE PROGRAM RENAME "${name}"
       DESTINATION "${CMAKE_INSTALL_PREFIX}/libexec/kbuild/lib")
  if(CMAKE_INSTALL_DO_STRIP)
    execute_process(COMMAND "${strip}" --strip-debug "${prefix}/libexec/kbuild/lib/${name}"
                    COMMAND_ERROR_IS_FATAL ANY)
  endif()
  cmake_path(GET real FILENAME real_name)
  list(APPEND bundled "lib/${real_name}")
endforeach()

# The libraries already look beside themselves.
if(libraries)
  file(RPATH_SET FILE "${prefix}/bin/kbuild" NEW_RPATH "$ORIGIN/../libexec/kbuild/lib")
endif()
if(NOT built_bwrap MATCHES "^/usr/bin/")
  file(RPATH_SET FILE "${prefix}/libexec/kbuild/bwrap" NEW_RPATH "$ORIGIN/lib")
endif()

credit_packages("${bundled}")
generate(share/man/man1/kbuild.1 generate-docs --man)
generate(share/bash-completion/completions/kbuild completions bash)
generate(share/fish/vendor_completions.d/kbuild.fish completions fish)
generate(share/zsh/site-functions/_kbuild completions zsh)
