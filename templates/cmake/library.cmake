# A plain shared library. No framework is loaded before it, so it names all that it needs.

add_compile_options($<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr>)

target_link_options(extension PRIVATE LINKER:--no-undefined)
target_link_libraries(extension PRIVATE -Wl,--as-needed gomp -Wl,--no-as-needed)
