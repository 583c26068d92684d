# The two programs that give a command the sandbox's paths without a namespace. Both are static,
# since one starts for each command and the other for each process.
foreach(name loader supervisor)
  file(GLOB sources CONFIGURE_DEPENDS src/${name}/*.cpp)
  add_executable(kbuild-${name} ${sources})
  target_include_directories(kbuild-${name} PRIVATE src)
  target_link_options(kbuild-${name} PRIVATE -static)
  set_target_properties(kbuild-${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${helpers}")
  add_dependencies(kbuild kbuild-${name})
endforeach()

# src/loader/runtime.hpp says why it has no libc, and src/loader/protocol.hpp why its address is fixed.
target_compile_options(kbuild-loader PRIVATE -O2 -U_GLIBCXX_ASSERTIONS -fno-exceptions -fno-rtti
                       -fno-stack-protector -fno-tree-loop-distribute-patterns -mgeneral-regs-only)
target_link_options(kbuild-loader PRIVATE -nostdlib -no-pie -Wl,-Ttext-segment=0x30000000)
