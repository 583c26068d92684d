#pragma once

#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <map>
#include <mutex>
#include <stop_token>

namespace kbuild {

// Runs tasks on a fixed number of threads: highest priority first, then in order of arrival.
// A running task may add more.
class Scheduler {
 public:
  explicit Scheduler(std::size_t threads) : threads_(threads) {}

  void add(std::int64_t priority, std::function<void()> task);

  // Returns when no task is left. Once a task throws, no other starts; those running may finish,
  // and the first exception is thrown from here.
  void run();

 private:
  void work();

  std::size_t threads_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::multimap<std::int64_t, std::function<void()>, std::greater<>> waiting_;
  std::size_t running_ = 0;
  std::exception_ptr failure_;
};

// The cores that this process may use.
std::size_t available_cores();

// Throws Interrupted as soon as a stop is requested.
void pause_for(std::chrono::milliseconds wait, const std::stop_token& stop);

}  // namespace kbuild
