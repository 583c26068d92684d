if(NOT DEFINED MODULE_NAME)
  add_compile_definitions(CPU_KERNEL)
endif()
