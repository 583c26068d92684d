# Links for manylinux_2_28: against the oldest C++ runtime that the policy allows, with only newer
# functions linked in, and those hidden.

# GCC would make statics in templates and inline functions one object across all loaded kernels.
add_compile_options(
  $<$<COMPILE_LANGUAGE:CXX>:-fno-gnu-unique>
  $<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=-fno-gnu-unique>)

target_link_options(extension PRIVATE -nodefaultlibs -Wl,--exclude-libs=ALL LINKER:--gc-sections,-z,noexecstack)
# The library uses its own functions and variables, whatever else the process exports by their names.
target_link_options(extension PRIVATE -Wl,-Bsymbolic)
# This makes the exceptions, such as Torch's state, and keeps instruction sets apart.
set_property(TARGET extension APPEND PROPERTY CXX_LINKER_LAUNCHER
  ${PYTHON} "${PROJECT_SOURCE_DIR}/cmake/link_objects.py")
set(runtime "${TOOLCHAIN}/manylinux/lib")
target_link_libraries(extension PRIVATE
  "${runtime}/libstdc++.so.6" "${runtime}/libstdc++_newer.a" "${runtime}/libgcc_s.so.1" gcc
  -Wl,--as-needed atomic m pthread dl rt c)
