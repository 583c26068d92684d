#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace kbuild {

// Runs tasks in order of arrival, on threads that start as they are needed and last as long as the
// pool. Once a task throws, no other starts.
class ThreadPool {
 public:
  explicit ThreadPool(std::size_t most_threads) : most_threads_(most_threads) {}

  void add(std::function<void()> task);
  // Returns when no task is left, or throws what the first failed one threw.
  void wait();

 private:
  void work(const std::stop_token& stop);

  std::size_t most_threads_;
  std::mutex mutex_;
  std::condition_variable_any has_work_;
  std::condition_variable is_idle_;
  std::deque<std::function<void()>> waiting_;
  std::size_t running_ = 0;
  std::exception_ptr failure_;
  std::vector<std::jthread> threads_;
};

}  // namespace kbuild
