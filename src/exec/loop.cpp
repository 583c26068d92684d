#include "exec/loop.hpp"

#include <algorithm>
#include <csignal>

#include "exec/admission.hpp"

namespace kbuild {
namespace {

// A node while another thread works on it. That thread writes only `result` and `failure`.
struct Flight {
  enum class Kind : std::uint8_t { look_up, admitted, record };

  Kind kind = Kind::record;
  double start = 0;
  bool is_evicted = false;
  Execution execution;
  ActionResult result;
  std::exception_ptr failure;
};

class Loop {
 public:
  Loop(Graph& graph, const LoopSetting& setting)
      : graph_(graph), setting_(setting), admission_(setting.limits) {}

  Timeline run() {
    try {
      for (start_all(); !flights_.empty(); start_all()) {
        for (ended_ = setting_.workers.wait(); !ended_.empty();) {
          land_next();
        }
      }
    } catch (...) {
      abort();
      throw;
    }
    return std::move(timeline_);
  }

 private:
  void start_all() {
    throw_if_stopped(setting_.stop);
    for (const NodeId id :
         admission_.evict([this](NodeId id) { return flights_.at(id).execution.memory.load(); })) {
      flights_.at(id).is_evicted = true;
      flights_.at(id).execution.stop.request_stop();
    }
    while (true) {
      if (graph_.has_ready()) {
        enqueue(graph_.take_ready());
      } else if (graph_.is_stopped() || !(start_look_up() || start_admitted())) {
        return;
      }
    }
  }

  void enqueue(NodeId id) {
    const GraphNode& node = graph_.node(id);
    if (graph_.is_cancelled(id)) {
      graph_.skip(id);
    } else if (node.work == Work::none) {
      graph_.finish(id, {});
    } else if (node.work == Work::record) {
      launch(id, Flight::Kind::record,
             [this, &node](Flight&) { setting_.strategy.record(node.action, node.result); });
    } else if (node.work == Work::find) {
      look_ups_.emplace(*node.priority, id);
    } else if (node.work != Work::run || node.action.caching == Caching::never) {
      await_admission(id);
    } else if (!follows_another(id)) {
      look_ups_.emplace(*node.priority, id);
      may_miss_.insert(*node.priority);
    }
  }

  bool follows_another(NodeId id) {
    const auto name = setting_.strategy.shared_name(graph_.node(id).action);
    if (!name) {
      return false;
    }
    const auto [shared, is_first] = followers_.try_emplace(*name);
    if (is_first) {
      leaders_.emplace(id, *name);
    } else {
      shared->second.push_back(id);
    }
    return !is_first;
  }

  // Its followers now find its result, or else one of them takes its place.
  void release_followers(NodeId id) {
    if (const auto leader = leaders_.extract(id)) {
      const auto followers = followers_.extract(leader.mapped());
      std::ranges::for_each(followers.mapped(), [this](NodeId follower) { enqueue(follower); });
    }
  }

  void await_admission(NodeId id) {
    const GraphNode& node = graph_.node(id);
    admission_.enqueue({.node = id,
                        .priority = *node.priority,
                        .family = node.action.step + " " + node.action.family,
                        .threads = node.action.threads,
                        .known_peak = node.action.known_peak});
  }

  bool start_look_up() {
    if (look_ups_.empty() || looking_up_ >= setting_.strategy.parallel_look_ups()) {
      return false;
    }
    const NodeId id = look_ups_.extract(look_ups_.begin()).mapped();
    ++looking_up_;
    launch(id, Flight::Kind::look_up, [this, &action = graph_.node(id).action](Flight& flight) {
      flight.result = setting_.strategy.find(action).value_or(ActionResult{});
    });
    return true;
  }

  bool start_admitted() {
    const auto demand = admission_.admit(setting_.workers.now(), may_miss_);
    if (!demand) {
      return false;
    }
    const NodeId id = demand->node;
    if (graph_.is_cancelled(id)) {
      admission_.release(id);
      release_followers(id);
      graph_.skip(id);
      return true;
    }
    const GraphNode& node = graph_.node(id);
    if (node.on_start) {
      node.on_start();
    }
    launch(
        id, Flight::Kind::admitted,
        [this, &node](Flight& flight) {
          if (node.work == Work::compute) {
            node.computation();
            return;
          }
          flight.result = setting_.strategy.execute(node.action, flight.execution);
          if (flight.result.succeeded() && node.action.caching != Caching::never) {
            setting_.strategy.record(node.action, flight.result);
          }
        },
        demand->threads);
    return true;
  }

  void launch(NodeId id, Flight::Kind kind, std::function<void(Flight&)> work,
              std::size_t threads = 1) {
    Flight& flight = flights_[id];
    flight.kind = kind;
    flight.start = setting_.workers.now();
    flight.execution.threads = threads;
    try {
      setting_.workers.start(id, [&flight, work = std::move(work)] {
        try {
          work(flight);
        } catch (...) {
          flight.failure = std::current_exception();
        }
      });
    } catch (...) {
      flights_.erase(id);
      throw;
    }
  }

  void land_next() {
    const NodeId id = ended_.front();
    ended_.erase(ended_.begin());
    const auto landed = flights_.extract(id);
    const Flight& flight = landed.mapped();
    if ((flight.kind == Flight::Kind::look_up && !look_up_settles(id, flight)) ||
        (flight.kind == Flight::Kind::admitted && !attempt_settles(id, flight))) {
      return;
    }
    release_followers(id);
    if (flight.failure) {
      graph_.fail(id, flight.failure);
    } else {
      graph_.finish(id, flight.result);
    }
  }

  bool look_up_settles(NodeId id, const Flight& flight) {
    const GraphNode& node = graph_.node(id);
    --looking_up_;
    if (flight.result.cached) {
      timeline_.count_cached(node.action.step);
    }
    if (node.work == Work::find) {
      return true;
    }
    may_miss_.erase(may_miss_.find(*node.priority));
    if (flight.result.cached || flight.failure) {
      return true;
    }
    await_admission(id);
    return false;
  }

  bool attempt_settles(NodeId id, const Flight& flight) {
    const Action& action = graph_.node(id).action;
    const Cost& cost = flight.result.cost;
    if (graph_.node(id).work != Work::compute) {
      timeline_.add({.label = action.label + (flight.is_evicted ? " (stopped for memory)" : ""),
                     .step = action.step,
                     .start = flight.start,
                     .end = setting_.workers.now(),
                     .threads = flight.execution.threads,
                     .peak_memory = cost.peaks.empty() ? flight.execution.memory.load()
                                                       : cost.peaks.begin()->second});
    }
    if (flight.is_evicted) {
      admission_.requeue_evicted(id);
      return false;
    }
    if (!was_killed(flight.result)) {
      admission_.release(id, flight.result.succeeded() ? cost : Cost{});
      return true;
    }
    if (!admission_.requeue_killed(id, cost)) {
      return true;
    }
    setting_.reporter.warning(
        action.label + " was killed, most likely for lack of memory; it runs again with more room");
    return false;
  }

  // The other threads use the graph, so they must end first.
  void abort() {
    for (auto& [id, flight] : flights_) {
      flight.execution.stop.request_stop();
    }
    for (std::size_t ended = ended_.size(); ended < flights_.size();) {
      ended += setting_.workers.wait().size();
    }
  }

  Graph& graph_;
  const LoopSetting& setting_;
  Admission admission_;
  Timeline timeline_;
  std::map<NodeId, Flight> flights_;
  Nodes ended_;

  std::multimap<Priority, NodeId, std::greater<>> look_ups_;
  std::size_t looking_up_ = 0;
  std::multiset<Priority, std::greater<>> may_miss_;  // Look-ups that will then need a core.

  std::map<NodeId, std::string> leaders_;
  std::map<std::string, Nodes> followers_;
};

}  // namespace

bool was_killed(const ActionResult& result) {
  const Strings reports{"Killed signal terminated program", "died due to signal 9",
                        "unable to execute command: Killed", "\nKilled\n"};
  return result.status == 128 + SIGKILL ||
         (!result.succeeded() &&
          std::ranges::any_of(reports, [printed = "\n" + result.printed](const auto& text) {
            return printed.contains(text);
          }));
}

Timeline run_graph(Graph& graph, const LoopSetting& setting) { return Loop(graph, setting).run(); }

}  // namespace kbuild
