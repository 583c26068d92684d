#include "exec/admission.hpp"

#include <algorithm>

namespace kbuild {
namespace {

// About what a pass over Torch's umbrella headers takes.
constexpr double first_guess = 2e9;
// Room to grow between two looks, and from one run to the next.
constexpr double margin = 33.0 / 32;
constexpr int kills_before_running_alone = 3;

}  // namespace

struct Admission::Load {
  std::size_t cores = 0;
  double overtaking = 0;  // The memory of those that started ahead of a heavier step.
  double known = 0;
  // Steps that count as an average are reckoned together, since some take more and some less.
  double averages = 0;
  double observed = 0;

  // `progress` is its age over its family's usual time. A young step may still grow to the average;
  // an old one counts as what it uses.
  void add(const Estimate& estimate, double in_use, double progress) {
    if (estimate.is_average) {
      averages += estimate.bytes;
      observed += std::max(in_use, estimate.bytes * (1 - progress));
    } else {
      known += std::max(estimate.bytes, in_use);
    }
  }

  double bytes() const { return margin * (known + std::max(averages, observed)); }
};

void Admission::Family::learn(double peak, double duration) {
  if (peak > 0 && duration > 0) {
    ++runs;
    seconds += duration;
    peak_sum += duration * peak;
  }
}

Admission::Estimate Admission::estimate(const Demand& demand, const Family& family) const {
  const auto threads = static_cast<double>(demand.threads);
  const auto least = static_cast<double>(demand.least_bytes);
  Estimate result{.bytes = threads * (demand.known_peak > 0 ? static_cast<double>(demand.known_peak)
                                                            : first_guess)};
  if (demand.known_peak == 0 && family.runs > 0) {
    result = {.bytes = threads * family.peak_sum / family.seconds, .is_average = true};
  }
  if (least > result.bytes) {
    result = {.bytes = least};
  }
  result.bytes = std::min(result.bytes, static_cast<double>(limits_.memory) / margin);
  return result;
}

Admission::Load Admission::load() const {
  Load load;
  for (const Running& step : running_) {
    const Family& family = *step.family;
    const Estimate own = estimate(step.demand, family);
    load.cores += step.demand.is_alone ? limits_.cores : step.demand.threads;
    load.overtaking += step.has_overtaken ? own.bytes : 0;
    load.add(own, step.in_use,
             own.is_average ? (now_ - step.start) * family.runs / family.seconds : 0);
  }
  return load;
}

void Admission::enqueue(Demand demand) {
  demand.threads = demand.is_alone ? 1 : std::min(demand.threads, limits_.cores);
  Family& family = families_[demand.family];
  family.waiting.insert(std::move(demand));
}

std::optional<Admission::Demand> Admission::admit(
    double now, const std::multiset<Priority, std::greater<>>& expected) {
  now_ = now;
  std::vector<Family*> queues;
  for (auto& [name, family] : families_) {
    if (!family.waiting.empty()) {
      queues.push_back(&family);
    }
  }
  std::ranges::sort(queues, Order(),
                    [](const Family* family) -> const Demand& { return *family->waiting.begin(); });

  const Load before = load();
  const auto limit = static_cast<double>(limits_.memory);
  std::optional<double> room_to_overtake;
  for (Family* family : queues) {
    const Demand& first = *family->waiting.begin();
    std::size_t cores = before.cores + (first.is_alone ? limits_.cores : first.threads);
    for (auto other = expected.begin();
         other != expected.end() && *other > first.priority && cores <= limits_.cores; ++other) {
      ++cores;
    }
    if (cores > limits_.cores) {
      break;
    }
    const Estimate own = estimate(first, *family);
    Load after = before;
    after.add(own, 0, 0);
    if (running_.empty() ||
        (after.bytes() <= limit && own.bytes <= room_to_overtake.value_or(limit))) {
      running_.push_back(
          {.demand = std::move(family->waiting.extract(family->waiting.begin()).value()),
           .family = family,
           .start = now,
           .has_overtaken = room_to_overtake.has_value()});
      return running_.back().demand;
    }
    // The first in line does not fit. Steps may overtake it with memory that it will not need, and
    // together with no more than it needs, so its wait stays short.
    room_to_overtake = room_to_overtake.value_or(std::min(own.bytes, (limit / margin) - own.bytes) -
                                                 before.overtaking);
  }
  return std::nullopt;
}

Nodes Admission::evict(const std::function<std::uint64_t(NodeId)>& bytes_in_use) {
  double excess = -static_cast<double>(limits_.memory) / margin;
  for (Running& step : running_) {
    step.in_use = static_cast<double>(bytes_in_use(step.demand.node));
    step.most_used = std::max(step.most_used, step.in_use);
    excess += step.is_evicted ? 0 : step.in_use;
  }
  Nodes evicted;
  for (std::size_t i = running_.size(); i > 1 && excess > 0; --i) {
    if (Running& step = running_[i - 1]; !step.is_evicted && step.in_use > 0) {
      step.is_evicted = true;
      excess -= step.in_use;
      evicted.push_back(step.demand.node);
    }
  }
  return evicted;
}

Admission::Running Admission::take(NodeId node) {
  const auto found =
      std::ranges::find(running_, node, [](const Running& step) { return step.demand.node; });
  Running step = std::move(*found);
  running_.erase(found);
  return step;
}

void Admission::release(NodeId node, const Cost& cost) {
  take(node).family->learn(static_cast<double>(cost.peak()), cost.seconds);
}

void Admission::requeue_evicted(NodeId node) {
  Running step = take(node);
  // What it used is only a lower bound of its peak, and so may raise the family's average but not
  // lower it.
  if (step.most_used > estimate(step.demand, *step.family).bytes) {
    step.family->learn(step.most_used / static_cast<double>(step.demand.threads),
                       now_ - step.start);
  }
  step.demand.least_bytes =
      std::max(step.demand.least_bytes, static_cast<std::uint64_t>(step.most_used));
  enqueue(std::move(step.demand));
}

bool Admission::requeue_killed(NodeId node, const Cost& cost) {
  Running step = take(node);
  Demand& demand = step.demand;
  if (demand.is_alone) {
    return false;
  }
  const double taken = std::max(
      {estimate(demand, *step.family).bytes, step.most_used, static_cast<double>(cost.peak())});
  demand.least_bytes = static_cast<std::uint64_t>(taken * 2 * ++demand.kills);
  demand.is_alone =
      demand.kills >= kills_before_running_alone || demand.least_bytes >= limits_.memory;
  enqueue(std::move(demand));
  return true;
}

}  // namespace kbuild
