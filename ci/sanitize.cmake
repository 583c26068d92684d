# The unit tests and the fuzzer under ASan and UBSan, and the scheduler's tests under TSan.
set(checks -fsanitize=address,undefined -fno-sanitize-recover=all)
target_compile_options(kbuild_core PUBLIC ${checks} -fpch-instantiate-templates
                       PRIVATE -fsanitize=fuzzer-no-link -O0)
target_link_options(kbuild_core PUBLIC ${checks})

add_executable(fuzz EXCLUDE_FROM_ALL tests/fuzz/fuzz.cpp)
target_link_libraries(fuzz PRIVATE kbuild_core)
target_link_options(fuzz PRIVATE -fsanitize=fuzzer)

add_executable(thread_tests EXCLUDE_FROM_ALL tests/unit/scheduler_test.cpp src/support/capacity.cpp
               src/support/error.cpp src/support/files.cpp src/support/scheduler.cpp
               src/support/text.cpp)
target_include_directories(thread_tests PRIVATE src)
target_compile_options(thread_tests PRIVATE -fsanitize=thread -O0)
target_link_options(thread_tests PRIVATE -fsanitize=thread)
target_link_libraries(thread_tests PRIVATE fmt::fmt Catch2::Catch2WithMain)
