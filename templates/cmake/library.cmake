# A plain shared library. No framework is loaded before it, so it names all that it needs.

set(optional_libraries gomp)
if(BACKEND STREQUAL "cuda")
  add_compile_options($<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr>)
  file(GLOB vendor_stubs "${TOOLCHAIN}/cuda/targets/x86_64-linux/lib/stubs/*.so")
  # NVRTC's alternative build has the same symbols, but few machines have it.
  list(FILTER vendor_stubs EXCLUDE REGEX "\\.alt\\.so$")
  list(APPEND optional_libraries ${vendor_stubs})
endif()

target_link_options(extension PRIVATE LINKER:--no-undefined)
target_link_libraries(extension PRIVATE -Wl,--as-needed ${optional_libraries} -Wl,--no-as-needed)
