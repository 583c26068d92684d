// Preloaded into kbuild, this makes the monotonic clock run 50 times as fast.
#include <sys/syscall.h>
#include <unistd.h>

#include <chrono>
#include <ctime>

// The library may ask the kernel itself, so a clock_gettime here would not be called.
[[gnu::visibility("default")]] std::chrono::steady_clock::time_point
std::chrono::steady_clock::now() noexcept {
  constexpr int speed = 50;
  timespec time{};
  syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &time);
  return time_point(speed * (seconds(time.tv_sec) + nanoseconds(time.tv_nsec)));
}
