#include <algorithm>
#include <latch>
#include <thread>

#include "fakes.hpp"

namespace kbuild {
namespace {

constexpr Resources large_machine{.cores = 256, .memory = 400'000'000'000};

// Runs on the loop's real threads.
class ThreadedStrategy final : public ForgetfulStrategy {
 public:
  std::map<std::string, Behaviour> behaviours;
  double most_memory = 0;
  std::size_t most_cores = 0;

  ActionResult execute(const Action& action, Execution& execution) override {
    std::unique_lock lock(mutex_);
    Behaviour& behaviour = behaviours.at(action.label);
    most_memory = std::max(most_memory, memory_ += behaviour.peak);
    most_cores = std::max(most_cores, cores_ += execution.threads);
    execution.memory = static_cast<std::uint64_t>(behaviour.peak);
    std::condition_variable_any().wait_for(lock, execution.stop.get_token(),
                                           std::chrono::duration<double>(behaviour.seconds),
                                           [] { return false; });
    memory_ -= behaviour.peak;
    cores_ -= execution.threads;
    throw_if_stopped(execution.stop.get_token());
    return result_of(action, behaviour);
  }

 private:
  std::mutex mutex_;
  double memory_ = 0;
  std::size_t cores_ = 0;
};

void run_on_threads(Graph& graph, Strategy& strategy, Resources limits,
                    const std::stop_token& stop = {}) {
  ThreadWorkers workers(8);
  CountingReporter reporter;
  run_graph(graph, {.strategy = strategy,
                    .workers = workers,
                    .reporter = reporter,
                    .limits = limits,
                    .stop = stop});
}

// Groups of steps with random needs, ranks and waits. Some are killed and some fail. It checks each
// start against the rules, on the loop's thread.
class RandomBuild {
 public:
  ThreadedStrategy strategy;
  Graph graph;
  std::size_t groups_ended = 0;
  std::size_t failures = 0;
  std::size_t broken_rules = 0;

  RandomBuild(unsigned seed, bool keeps_going, bool has_equal_needs)
      : random_(seed), keeps_going_(keeps_going), has_equal_needs_(has_equal_needs) {
    for (std::size_t group = 0; group < group_count; ++group) {
      const NodeId node = graph.guard([this, group] { add_steps(group); },
                                      [this, group](const Error&) { fail(group); });
      graph.after({node}, [this] { ++groups_ended; });
    }
  }

  static constexpr std::size_t group_count = 150;

  bool has_run_all_of_the_sound_groups() const {
    return std::ranges::all_of(
        steps_, [&](const Step& step) { return step.has_ended || failed_.contains(step.group); });
  }

 private:
  struct Step {
    std::size_t group = 0;
    Priority priority;
    std::vector<const Step*> after;
    bool has_started = false;
    bool has_ended = false;

    bool is_ready() const { return std::ranges::all_of(after, &Step::has_ended); }
  };

  void add_steps(std::size_t group) {
    std::vector<std::pair<NodeId, const Step*>> earlier;
    for (std::size_t count = 2 + (random_() % 10); count > 0; --count) {
      Step& step = steps_.emplace_back(
          Step{.group = group, .priority = {.rank = static_cast<int>(random_() % 50)}});
      const std::string label = std::to_string(steps_.size());
      const std::size_t threads = has_equal_needs_ || random_() % 20 != 0 ? 1 : 4;
      const std::uint64_t peak = 100'000'000 * (has_equal_needs_ ? 10 : 1 + (random_() % 60));
      strategy.behaviours[label] = {.seconds = 0.001 * static_cast<double>(random_() % 30),
                                    .peak = static_cast<double>(peak * threads),
                                    .kills = !has_equal_needs_ && random_() % 30 == 0 ? 1 : 0,
                                    .status = random_() % 100 == 0 ? 1 : 0};
      GraphNode node{.work = has_equal_needs_ ? Work::execute : Work::run,
                     .action = {.label = label,
                                .step = std::to_string(random_() % 3),
                                .threads = threads,
                                .known_peak = peak},
                     .priority = step.priority,
                     .on_start = [this, &step] { start(step); },
                     .then =
                         [&step](const ActionResult& result) {
                           if (!result.succeeded()) {
                             throw Error("failed");
                           }
                           step.has_ended = true;
                         }};
      for (const auto& [id, other] : earlier) {
        if (random_() % 6 == 0) {
          node.after.push_back(id);
          step.after.push_back(other);
        }
      }
      earlier.emplace_back(graph.add(node), &step);
    }
  }

  void start(Step& step) {
    step.has_started = true;
    // Only a lighter step may pass another.
    const bool passes = has_equal_needs_ && std::ranges::any_of(steps_, [&](const Step& other) {
                          return other.priority > step.priority && !other.has_started &&
                                 other.is_ready() && !failed_.contains(other.group);
                        });
    const bool is_cancelled = keeps_going_ ? failed_.contains(step.group) : failures > 0;
    broken_rules += passes || is_cancelled || !step.is_ready() ? 1U : 0U;
  }

  void fail(std::size_t group) {
    ++failures;
    failed_.insert(group);
    if (!keeps_going_) {
      graph.stop();
    }
  }

  std::mt19937 random_;
  bool keeps_going_;
  bool has_equal_needs_;
  std::deque<Step> steps_;
  std::set<std::size_t> failed_;
};

}  // namespace

TEST_CASE("random graphs with kills and failures keep the rules on 256 cores") {
  for (unsigned seed = 0; seed < 8; ++seed) {
    CAPTURE(seed);
    const bool keeps_going = seed % 2 == 0;
    const bool has_equal_needs = seed % 4 >= 2;
    RandomBuild build(seed, keeps_going, has_equal_needs);
    run_on_threads(build.graph, build.strategy, large_machine);
    CHECK(build.failures > 0);
    CHECK(build.broken_rules == 0);
    CHECK(build.strategy.most_cores <= large_machine.cores);
    CHECK(build.strategy.most_memory <= static_cast<double>(large_machine.memory));
    CHECK((build.groups_ended == RandomBuild::group_count) == keeps_going);
    CHECK(build.has_run_all_of_the_sound_groups() == keeps_going);
  }
}

TEST_CASE("all 256 cores work at once") {
  struct : ForgetfulStrategy {
    std::latch together{256};
    ActionResult execute(const Action& /*action*/, Execution& /*execution*/) override {
      together.arrive_and_wait();
      return {};
    }
  } strategy;
  Graph graph;
  int ended = 0;
  for (int i = 0; i < 256; ++i) {
    graph.add({.work = Work::run, .action = {.known_peak = 1}, .then = [&](const ActionResult&) {
                 ++ended;
               }});
  }
  run_on_threads(graph, strategy, large_machine);
  CHECK(ended == 256);
}

TEST_CASE("a node waits for all that another adds, its fall-back too") {
  class Doubt : public Error {
    using Error::Error;
  };
  ThreadedStrategy strategy;
  Graph graph;
  std::string order;
  const NodeId first = graph.fall_back<Doubt>(
      [&] {
        const NodeId failing =
            graph.compute([]() -> int { throw Doubt("no"); }, [&](int) { order += "never"; });
        graph.after({failing}, [&] { order += "never"; });
      },
      [&](const Doubt&) {
        graph.compute([] { return "a"; }, [&](const char* text) { order += text; });
      });
  graph.after({first}, [&] { order += "b"; });
  run_on_threads(graph, strategy, large_machine);
  CHECK(order == "ab");
}

TEST_CASE(
    "a guard takes an error of the file system, and what no guard takes ends the running steps") {
  ThreadedStrategy strategy;
  strategy.behaviours["endless"] = {.seconds = 1e5};
  Graph graph;
  std::string caught;
  graph.add({.work = Work::execute, .action = {.label = "endless"}});
  const NodeId guard = graph.guard(
      [&] {
        graph.compute([] { return fs::file_size("/dev/null/absent"); }, [](std::uintmax_t) {});
      },
      [&](const Error& error) { caught = error.what(); });
  graph.after({guard}, [] { throw Error("fatal"); });
  CHECK_THROWS_AS(run_on_threads(graph, strategy, large_machine), Error);
  CHECK(caught.starts_with("/dev/null/absent"));
}

TEST_CASE("a stop request ends the running steps") {
  ThreadedStrategy strategy;
  strategy.behaviours["endless"] = {.seconds = 1e5};
  std::stop_source stop;
  Graph graph;
  graph.add({.work = Work::execute, .action = {.label = "endless"}, .on_start = [&] {
               stop.request_stop();
             }});
  CHECK_THROWS_AS(run_on_threads(graph, strategy, large_machine, stop.get_token()), Interrupted);
}

TEST_CASE("equal actions run once, even if the first to ask is cancelled") {
  struct : ForgetfulStrategy {
    std::atomic<int> runs = 0;
    std::atomic<bool> is_stored = false;
    std::optional<ActionResult> find(const Action& /*action*/) override {
      return is_stored ? std::optional(ActionResult{.cached = true}) : std::nullopt;
    }
    ActionResult execute(const Action& /*action*/, Execution& /*execution*/) override {
      ++runs;
      return {};
    }
    void record(const Action& /*action*/, const ActionResult& /*result*/) override {
      is_stored = true;
    }
    std::optional<std::string> shared_name(const Action& /*action*/) const override {
      return "same";
    }
  } strategy;
  Graph graph;
  int ended = 0;
  for (int i = 0; i < 20; ++i) {
    graph.guard(
        [&, i] {
          graph.add({.work = Work::run, .then = [&](const ActionResult&) { ++ended; }});
          if (i == 0) {
            graph.after({}, [] { throw Error("cancelled"); });
          }
        },
        [](const Error&) {});
  }
  run_on_threads(graph, strategy, large_machine);
  CHECK((strategy.runs == 1 && ended == 19));
}

TEST_CASE("a pool uses all its threads, and starts nothing after a failure") {
  ThreadPool pool(3);
  std::latch together(3);
  std::atomic<int> late = 0;
  for (int i = 0; i < 3; ++i) {
    pool.add([&] {
      together.arrive_and_wait();
      throw Error("failed");
    });
  }
  pool.add([&] { ++late; });
  CHECK_THROWS_AS(pool.wait(), Error);
  CHECK(late == 0);
}

}  // namespace kbuild
