#include "support/scheduler.hpp"

#include <sched.h>

#include <algorithm>
#include <thread>
#include <utility>
#include <vector>

#include "support/error.hpp"

namespace kbuild {

void Scheduler::add(std::int64_t priority, std::function<void()> task) {
  const std::scoped_lock lock(mutex_);
  waiting_.emplace(priority, std::move(task));
  changed_.notify_one();
}

void Scheduler::run() {
  {
    std::vector<std::jthread> workers;
    try {
      while (workers.size() + 1 < threads_) {
        workers.emplace_back([this] { work(); });
      }
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): fewer threads will do
    }
    work();
  }
  if (failure_) {
    std::rethrow_exception(failure_);
  }
}

void Scheduler::work() {
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [this] { return failure_ || !waiting_.empty() || running_ == 0; });
    if (failure_ || waiting_.empty()) {
      changed_.notify_all();
      return;
    }
    const auto task = std::move(waiting_.extract(waiting_.begin()).mapped());
    ++running_;
    lock.unlock();
    std::exception_ptr failure;
    try {
      task();
    } catch (...) {
      failure = std::current_exception();
    }
    lock.lock();
    --running_;
    if (!failure_) {
      failure_ = failure;
    }
  }
}

std::size_t available_cores() {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) == 0) {
    return static_cast<std::size_t>(CPU_COUNT(&cores));
  }
  return std::max(1U, std::thread::hardware_concurrency());
}

void pause_for(std::chrono::milliseconds wait, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, wait, [] { return false; });
  throw_if_stopped(stop);
}

}  // namespace kbuild
