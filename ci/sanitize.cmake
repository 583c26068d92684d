# The unit tests and the fuzzer under ASan and UBSan, and the loop's tests under TSan.
set(checks -fsanitize=address,undefined -fno-sanitize-recover=all)
target_compile_options(kbuild_support PUBLIC ${checks} -fpch-instantiate-templates -O0
                                             -fsanitize=fuzzer-no-link)
target_link_options(kbuild_support PUBLIC ${checks} -fsanitize=fuzzer-no-link)

add_executable(fuzz EXCLUDE_FROM_ALL tests/fuzz/fuzz.cpp)
target_link_libraries(fuzz PRIVATE kbuild_session)
target_link_options(fuzz PRIVATE -fsanitize=fuzzer)

add_executable(
  thread_tests EXCLUDE_FROM_ALL tests/threads/loop_test.cpp tests/threads/simulation_test.cpp
  src/exec/admission.cpp src/exec/graph.cpp src/exec/loop.cpp src/exec/timeline.cpp
  src/support/error.cpp src/support/text.cpp src/support/thread_pool.cpp)
target_include_directories(thread_tests PRIVATE src)
target_precompile_headers(thread_tests PRIVATE ci/precompiled.hpp)
target_compile_options(thread_tests PRIVATE -fsanitize=thread -O1)
target_link_options(thread_tests PRIVATE -fsanitize=thread)
target_link_libraries(thread_tests PRIVATE fmt::fmt nlohmann_json::nlohmann_json Catch2::Catch2WithMain)
