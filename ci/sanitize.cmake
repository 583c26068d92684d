# The unit tests and the fuzzer under ASan and UBSan, and the scheduler's tests under TSan.
set(checks -fsanitize=address,undefined -fno-sanitize-recover=all)
target_compile_options(kbuild_support PUBLIC ${checks} -fpch-instantiate-templates -O0
                                             -fsanitize=fuzzer-no-link)
target_link_options(kbuild_support PUBLIC ${checks} -fsanitize=fuzzer-no-link)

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
