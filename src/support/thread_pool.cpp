#include "support/thread_pool.hpp"

namespace kbuild {

void ThreadPool::add(std::function<void()> task) {
  const std::scoped_lock lock(mutex_);
  if (threads_.size() < std::min(most_threads_, running_ + waiting_.size() + 1)) {
    try {
      threads_.emplace_back([this](const std::stop_token& stop) { work(stop); });
    } catch (const std::system_error&) {
      if (threads_.empty()) {
        throw;
      }
    }
  }
  waiting_.push_back(std::move(task));
  has_work_.notify_one();
}

void ThreadPool::wait() {
  std::unique_lock lock(mutex_);
  is_idle_.wait(lock, [this] { return running_ == 0 && (failure_ || waiting_.empty()); });
  if (failure_) {
    std::rethrow_exception(failure_);
  }
}

void ThreadPool::work(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (has_work_.wait(lock, stop, [this] { return !failure_ && !waiting_.empty(); })) {
    const auto task = std::move(waiting_.front());
    waiting_.pop_front();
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
    failure_ = failure_ ? failure_ : failure;
    is_idle_.notify_all();
  }
}

}  // namespace kbuild
