#pragma once

#include <catch2/catch_test_macros.hpp>
#include <random>

#include "exec/loop.hpp"

namespace kbuild {

constexpr double gigabyte = 1e9;

class CountingReporter final : public Reporter {
 public:
  std::size_t warnings = 0;

  void notice(const std::string& /*text*/) override {}
  void warning(const std::string& /*text*/) override { ++warnings; }
  void error(const Error& /*error*/) override {}
  void expect(std::size_t /*tasks*/) override {}
  TaskId start(const std::string& /*label*/) override { return 0; }
  void transferred(TaskId /*task*/, std::uint64_t /*bytes*/, std::uint64_t /*total*/) override {}
  void finish(TaskId /*task*/, Outcome /*outcome*/, const std::string& /*output*/) override {}
};

// What an action really takes, which the loop does not know. Actions go by their labels.
struct Behaviour {
  double seconds = 1;
  double peak = 0;
  int kills = 0;  // Before it is let be.
  int status = 0;
};

// Has an empty cache, and keeps nothing.
class ForgetfulStrategy : public Strategy {
 public:
  std::optional<ActionResult> find(const Action& /*action*/) override { return std::nullopt; }
  void record(const Action& /*action*/, const ActionResult& /*result*/) override {}
  std::optional<std::string> shared_name(const Action& /*action*/) const override {
    return std::nullopt;
  }
  std::size_t parallel_look_ups() const override { return 256; }
};

inline ActionResult result_of(const Action& action, Behaviour& behaviour) {
  return {.status = behaviour.kills-- > 0 ? 137 : behaviour.status,
          .cost = {.seconds = behaviour.seconds,
                   .peaks = {{action.step, static_cast<std::uint64_t>(behaviour.peak)}}}};
}

// A machine on a clock of its own. A step's memory grows evenly through the part `growth` of its
// time.
class Simulation final : public ForgetfulStrategy, public Workers {
 public:
  struct Run {
    std::string label;
    double start = 0;
    double end = 0;
    std::size_t beside = 0;  // How many others ran when it started.
  };

  std::map<std::string, Behaviour> behaviours;
  double growth = 0.5;
  double tick = 0.05;
  std::vector<Run> runs;
  double most_memory = 0;
  std::size_t evictions = 0;
  CountingReporter reporter;

  void run(Graph& graph, Resources limits) {
    run_graph(graph, {.strategy = *this, .workers = *this, .reporter = reporter, .limits = limits});
  }

  ActionResult execute(const Action& action, Execution& execution) override {
    throw_if_stopped(execution.stop.get_token());
    Behaviour& behaviour = behaviours.at(action.label);
    runs.push_back({.label = action.label,
                    .start = now_,
                    .end = now_ + behaviour.seconds,
                    .beside = busy_.size()});
    busy_.push_back({.node = starting_,
                     .run = runs.size() - 1,
                     .behaviour = behaviour,
                     .execution = &execution});
    return result_of(action, behaviour);
  }

  void start(NodeId id, std::function<void()> work) override {
    starting_ = id;
    const std::size_t before = busy_.size();
    work();
    if (busy_.size() == before) {
      instant_.push_back(id);
    } else {
      busy_.back().work = std::move(work);
    }
  }

  void queue_look_up(NodeId id, std::function<void()> work) override { start(id, std::move(work)); }

  Nodes wait() override {
    if (!instant_.empty()) {
      return std::exchange(instant_, {});
    }
    now_ += tick;
    Nodes ended;
    double memory = 0;
    std::erase_if(busy_, [&](const Busy& step) {
      Run& run = runs[step.run];
      const bool is_evicted = step.execution->stop.stop_requested();
      if (is_evicted || run.end <= now_) {
        if (is_evicted) {
          ++evictions;
          step.work();  // This time it throws.
        }
        run.end = std::min(run.end, now_);
        ended.push_back(step.node);
        return true;
      }
      const double bytes = step.behaviour.peak *
                           std::min(1.0, (now_ - run.start) / (growth * step.behaviour.seconds));
      step.execution->memory = static_cast<std::uint64_t>(bytes);
      memory += bytes;
      return false;
    });
    most_memory = std::max(most_memory, memory);
    return ended;
  }

  double now() const override { return now_; }

 private:
  struct Busy {
    NodeId node = 0;
    std::size_t run = 0;
    Behaviour behaviour;
    Execution* execution = nullptr;
    std::function<void()> work;
  };

  double now_ = 0;
  NodeId starting_ = 0;
  Nodes instant_;
  std::vector<Busy> busy_;
};

}  // namespace kbuild
