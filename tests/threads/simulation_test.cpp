#include <algorithm>
#include <catch2/generators/catch_generators.hpp>
#include <cmath>
#include <ranges>

#include "fakes.hpp"

namespace kbuild {
namespace {

std::uint64_t bytes(double gigabytes) { return static_cast<std::uint64_t>(gigabytes * gigabyte); }

// The steps of a build, as a graph and as the least time that any scheduler could take.
class Workload {
 public:
  Simulation machine;
  Graph graph;

  NodeId add(const std::string& step, Behaviour behaviour, Priority priority = {},
             const Nodes& after = {}, double known_peak = 0) {
    const std::string label = std::to_string(machine.behaviours.size());
    machine.behaviours[label] = behaviour;
    const NodeId id = graph.add({.work = Work::run,
                                 .action = {.label = label,
                                            .step = step,
                                            .known_peak = static_cast<std::uint64_t>(known_peak)},
                                 .after = after,
                                 .priority = priority});
    double& path = paths_.emplace_back();
    for (const NodeId earlier : after) {
      path = std::max(path, paths_[earlier]);
    }
    path += behaviour.seconds;
    work_ += behaviour.seconds;
    memory_seconds_ += behaviour.seconds * behaviour.peak;
    return id;
  }

  double lower_bound(Resources limits) const {
    return std::max({std::ranges::max(paths_), work_ / static_cast<double>(limits.cores),
                     memory_seconds_ / static_cast<double>(limits.memory)});
  }

 private:
  std::vector<double> paths_;
  double work_ = 0;
  double memory_seconds_ = 0;
};

// 909 instantiations for two architectures, of 11 steps each, and a link. How long one takes and
// how much it needs go together, and nothing that the loop sees tells either.
void add_flash_attention(Workload& work, unsigned seed) {
  std::mt19937 random(seed);
  const auto between = [&](double low, double high) {
    return low + ((high - low) * static_cast<double>(random() % 1001) / 1000);
  };
  Nodes objects;
  for (int source = 0; source < 909; ++source) {
    const double size = between(0, 1) * between(0, 1);
    const auto step = [&](const char* name, int rank, std::pair<double, double> seconds,
                          std::pair<double, double> peak, const Nodes& after) {
      const Priority priority{.stage = Priority::Stage::kernel, .earliness = -source, .rank = rank};
      return work.add(
          name,
          {.seconds = std::lerp(seconds.first, seconds.second, size) * between(0.8, 1.2),
           .peak = std::lerp(peak.first, peak.second, size * between(0.8, 1)) * gigabyte},
          rank == 0 ? priority.deferred(256) : priority, after);
    };
    const NodeId front =
        step("cudafe++", 3, {6, 12}, {0.6, 1.2}, {step("preprocess", 3, {1, 2}, {0.1, 0.2}, {})});
    Nodes parts;
    for (const int rank : {1, 2}) {
      const NodeId ptx = step("cicc", rank, {25, 150}, {1.5, 6},
                              {step("preprocess", rank, {1, 2}, {0.1, 0.2}, {})});
      parts.push_back(step("ptxas", 0, {8, 70}, {0.3, 3}, {ptx}));
      if (rank == 2) {
        parts.push_back(step("host", 3, {8, 16}, {0.7, 1.4}, {front, ptx}));
      }
    }
    objects.push_back(step("assemble", 3, {0.3, 1}, {0.1, 0.1},
                           {step("fatbinary", 3, {0.2, 1}, {0.1, 0.1}, parts)}));
  }
  work.add("link", {.seconds = 10, .peak = 2 * gigabyte}, {}, objects);
}

}  // namespace

TEST_CASE("a cold build like flash-attention's ends near the lower bound, within its memory") {
  // Bound by memory, by both, and by cores.
  const Resources limits{.cores = 256, .memory = bytes(GENERATE(256, 512, 1024))};
  Workload work;
  work.machine.growth = GENERATE(0.1, 1.0);
  work.machine.tick = 0.25;
  add_flash_attention(work, 1);
  REQUIRE(work.machine.behaviours.size() == 10'000);
  work.machine.run(work.graph, limits);
  CAPTURE(limits.memory, work.machine.growth, work.machine.evictions, work.lower_bound(limits));
  CHECK(work.machine.runs.size() == 10'000 + work.machine.evictions);
  // Where both bounds are near, each step would need the average memory for both to be met.
  const bool is_tight_in_both = limits.memory == bytes(512) && work.machine.growth < 1;
  CHECK(work.machine.now() / work.lower_bound(limits) <= (is_tight_in_both ? 1.22 : 1.15));
  CHECK(work.machine.most_memory <= static_cast<double>(limits.memory));
}

TEST_CASE(
    "heavy steps that follow light ones of their family are stopped before they pass the limit") {
  Workload work;
  for (int i = 0; i < 128; ++i) {
    work.add("compile", {.seconds = i < 64 ? 1.0 : 60.0, .peak = (i < 64 ? 0.1 : 4) * gigabyte},
             {.earliness = -i});
  }
  const Resources limits{.cores = 64, .memory = bytes(32)};
  work.machine.run(work.graph, limits);
  CHECK(work.machine.evictions > 0);
  CHECK(work.machine.most_memory <= 32 * gigabyte);
  CHECK(work.machine.now() <= 1.4 * work.lower_bound(limits));
}

TEST_CASE("light steps use the room beside a heavy one, and do not hold up the next") {
  Workload work;
  for (int i = 0; i < 4; ++i) {
    work.add("heavy", {.seconds = 100, .peak = 10 * gigabyte}, {.rank = 1}, {}, 10 * gigabyte);
  }
  for (int i = 0; i < 200; ++i) {
    work.add("light", {.seconds = 7, .peak = gigabyte}, {}, {}, gigabyte);
  }
  work.machine.run(work.graph, {.cores = 16, .memory = bytes(16)});
  CHECK(work.machine.now() < 401);
  CHECK(work.machine.evictions == 0);
}

TEST_CASE("killed steps run again side by side, and only at last alone") {
  Workload work;
  for (int i = 0; i < 32; ++i) {
    work.add("compile", {.seconds = 10, .peak = gigabyte, .kills = i == 0 ? 99 : 1},
             {.earliness = i}, {}, gigabyte);
  }
  work.machine.run(work.graph, {.cores = 32, .memory = bytes(35)});
  const std::vector<Simulation::Run>& runs = work.machine.runs;
  REQUIRE(runs.size() == 64 + 2);
  CHECK(std::ranges::max(runs | std::views::drop(32), {}, &Simulation::Run::beside).beside == 15);
  CHECK((runs.back().label == "0" && runs.back().beside == 0));
  CHECK(work.machine.reporter.warnings == 31 + 3);
}

}  // namespace kbuild
