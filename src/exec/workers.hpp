#pragma once

#include <chrono>
#include <limits>

#include "exec/graph.hpp"
#include "support/thread_pool.hpp"

namespace kbuild {

// The loop's threads and its clock. A simulation replaces both.
class Workers {
 public:
  virtual ~Workers() = default;

  virtual void start(NodeId id, std::function<void()> work) = 0;
  // These share a few threads, and so may wait their turn.
  virtual void queue_look_up(NodeId id, std::function<void()> work) = 0;
  // Those whose work has ended. If there are none, it waits, but only for a moment.
  virtual Nodes wait() = 0;
  virtual double now() const = 0;  // In seconds.
};

class ThreadWorkers final : public Workers {
 public:
  explicit ThreadWorkers(std::size_t look_up_threads = 1) : look_ups_(look_up_threads) {}

  void start(NodeId id, std::function<void()> work) override {
    pool_.add(reporting(id, std::move(work)));
  }
  void queue_look_up(NodeId id, std::function<void()> work) override {
    look_ups_.add(reporting(id, std::move(work)));
  }

  Nodes wait() override {
    std::unique_lock lock(mutex_);
    has_ended_.wait_for(lock, std::chrono::milliseconds(25), [this] { return !ended_.empty(); });
    return std::exchange(ended_, {});
  }

  double now() const override {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }

 private:
  std::function<void()> reporting(NodeId id, std::function<void()> work) {
    return [this, id, work = std::move(work)] {
      work();
      const std::scoped_lock lock(mutex_);
      ended_.push_back(id);
      has_ended_.notify_one();
    };
  }

  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::mutex mutex_;
  std::condition_variable has_ended_;
  Nodes ended_;
  ThreadPool pool_{std::numeric_limits<std::size_t>::max()};
  ThreadPool look_ups_;
};

}  // namespace kbuild
