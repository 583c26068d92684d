#pragma once

#include <map>
#include <set>

#include "exec/graph.hpp"
#include "support/free_resources.hpp"

namespace kbuild {

// Decides which waiting node starts next, and which must stop, so that those that run stay within
// the cores and the memory.
//
// A step whose peak is not known counts as its family's average. No estimate can be sure, so what
// the steps really use is watched too.
class Admission {
 public:
  struct Demand {
    NodeId node = 0;
    Priority priority;
    std::string family;
    std::size_t threads = 1;
    std::uint64_t known_peak = 0;   // For each thread.
    std::uint64_t least_bytes = 0;  // What earlier attempts have shown.
    int kills = 0;
    bool is_alone = false;
  };

  explicit Admission(Resources limits) : limits_(limits) {}

  void enqueue(Demand demand);

  // The first by priority, which counts as running from then on. While that one waits for memory, a
  // few lighter ones may overtake it. Each priority in `expected` keeps a core for a node yet to
  // come.
  std::optional<Demand> admit(double now, const std::multiset<Priority, std::greater<>>& expected);

  // Notes what each uses now. Gives the latest to start, as many as must stop for the rest to fit.
  // Never the earliest, so that some step always gets on.
  Nodes evict(const std::function<std::uint64_t(NodeId)>& bytes_in_use);

  // Each running node ends in one of these.
  void release(NodeId node, const Cost& cost = {});
  void requeue_evicted(NodeId node);
  // False if it already had the machine to itself.
  bool requeue_killed(NodeId node, const Cost& cost);

 private:
  struct Order {
    bool operator()(const Demand& a, const Demand& b) const {
      return std::tie(b.priority, a.node) < std::tie(a.priority, b.node);
    }
  };

  // Peaks are weighted by time, since a long step is the more likely to be found running.
  struct Family {
    std::set<Demand, Order> waiting;
    double runs = 0;
    double seconds = 0;
    double peak_sum = 0;

    void learn(double peak, double duration);
  };

  struct Running {
    Demand demand;
    Family* family = nullptr;
    double start = 0;
    double in_use = 0;
    double most_used = 0;
    bool has_overtaken = false;
    bool is_evicted = false;
  };

  struct Load;
  struct Estimate {
    double bytes = 0;
    bool is_average = false;  // Of its family.
  };

  Estimate estimate(const Demand& demand, const Family& family) const;
  Load load() const;
  Running take(NodeId node);

  Resources limits_;
  double now_ = 0;
  std::map<std::string, Family> families_;
  std::vector<Running> running_;  // The earliest first.
};

}  // namespace kbuild
