#include "support/scheduler.hpp"

#include <atomic>
#include <catch2/catch_test_macros.hpp>
#include <latch>
#include <thread>

#include "support/capacity.hpp"
#include "support/error.hpp"

namespace kbuild {

TEST_CASE("the scheduler runs by priority, with tasks that tasks add") {
  Scheduler scheduler(1);
  std::string order;
  scheduler.add(0, [&] { order += 'c'; });
  scheduler.add(0, [&] { order += 'd'; });
  scheduler.add(1, [&] {
    order += 'a';
    scheduler.add(2, [&] { order += 'b'; });
  });
  scheduler.run();
  CHECK(order == "abcd");
}

TEST_CASE("the scheduler uses all its threads, and starts nothing after a failure") {
  Scheduler scheduler(3);
  std::latch together(3);
  std::atomic<int> late = 0;
  for (int i = 0; i < 3; ++i) {
    scheduler.add(1, [&] {
      together.arrive_and_wait();
      throw Error("failed");
    });
  }
  scheduler.add(0, [&] { ++late; });
  CHECK_THROWS_AS(scheduler.run(), Error);
  CHECK(late == 0);
}

TEST_CASE("work in progress never exceeds the capacity, and oversized work runs alone") {
  Capacity capacity({.cores = 3, .memory = 100});
  std::atomic<std::uint64_t> in_use = 0;
  std::atomic<bool> exceeded = false;
  {
    std::vector<std::jthread> threads;
    for (std::uint64_t memory : {10U, 30U, 45U, 60U, 500U}) {
      threads.emplace_back([&, memory] {
        const std::uint64_t counted = std::min<std::uint64_t>(memory, 100);
        for (int round = 0; round < 200; ++round) {
          const Capacity::Lease lease(capacity, {.memory = memory});
          if (in_use.fetch_add(counted) + counted > 100) {
            exceeded = true;
          }
          std::this_thread::yield();
          in_use -= counted;
        }
      });
    }
  }
  CHECK_FALSE(exceeded);
}

TEST_CASE("a task sees all that the task which added it wrote") {
  Scheduler scheduler(4);
  std::vector<int> chains(50);
  const std::function<void(int&)> step = [&](int& count) {
    if (++count < 40) {
      scheduler.add(count, [&] { step(count); });
    }
  };
  for (int& count : chains) {
    scheduler.add(0, [&] { step(count); });
  }
  scheduler.run();
  CHECK(chains == std::vector<int>(50, 40));
}

}  // namespace kbuild
