# What `cmake --install` writes. The layout is fixed, since kbuild finds its helpers relative to
# itself; in return the prefix can be moved.

install(TARGETS kbuild DESTINATION bin)
file(REAL_PATH "${bwrap}" bwrap_program)
install(PROGRAMS "${bwrap_program}" DESTINATION libexec/kbuild RENAME bwrap)
install(TARGETS kbuild-loader kbuild-supervisor DESTINATION libexec/kbuild)
install(PROGRAMS "${helpers}/micromamba" DESTINATION libexec/kbuild)
install(FILES README.md DESTINATION share/doc/kbuild)
install(DIRECTORY docs DESTINATION share/doc/kbuild)
install(CODE "
  set(built_kbuild \"$<TARGET_FILE:kbuild>\")
  set(built_bwrap \"${bwrap_program}\")
  set(environment \"${CMAKE_PREFIX_PATH}\")
  set(strip \"${CMAKE_STRIP}\")
  set(CMAKE_OBJDUMP \"${CMAKE_OBJDUMP}\")")
install(SCRIPT ci/finish-install.cmake)
