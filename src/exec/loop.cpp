#include "exec/loop.hpp"

#include <algorithm>

#include "exec/admission.hpp"

namespace kbuild {
namespace {

// A node while another thread works on it. That thread writes only `result` and `failure`.
struct Errand {
  enum class Kind : std::uint8_t { look_up, admitted, record };

  Kind kind = Kind::record;
  double start = 0;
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
      for (start_all(); !errands_.empty(); start_all()) {
        for (ended_ = setting_.workers.wait(); !ended_.empty();) {
          take_next_ended();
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
         admission_.evict([this](NodeId id) { return errands_.at(id).execution.memory.load(); })) {
      errands_.at(id).execution.stop.request_stop();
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
      graph_.end(id);
    } else if (node.work == Work::none) {
      graph_.finish(id, {});
    } else if (node.work == Work::record) {
      launch(id, Errand::Kind::record,
             [this, &node](Errand&) { setting_.strategy.record(node.action, node.result); });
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
    // More than their threads, so that none of those sleeps while the loop hands out the next.
    if (look_ups_.empty() || looking_up_ >= 16 * setting_.strategy.parallel_look_ups()) {
      return false;
    }
    const NodeId id = look_ups_.extract(look_ups_.begin()).mapped();
    ++looking_up_;
    launch(id, Errand::Kind::look_up, [this, &action = graph_.node(id).action](Errand& errand) {
      throw_if_stopped(errand.execution.stop.get_token());
      errand.result = setting_.strategy.find(action).value_or(ActionResult{});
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
      graph_.end(id);
      return true;
    }
    const GraphNode& node = graph_.node(id);
    if (node.on_start) {
      node.on_start();
    }
    launch(
        id, Errand::Kind::admitted,
        [this, &node](Errand& errand) {
          if (node.work == Work::compute) {
            node.computation();
            return;
          }
          errand.result = setting_.strategy.execute(node.action, errand.execution);
          if (errand.result.succeeded() && node.action.caching != Caching::never) {
            setting_.strategy.record(node.action, errand.result);
          }
        },
        demand->threads);
    return true;
  }

  void launch(NodeId id, Errand::Kind kind, std::function<void(Errand&)> work,
              std::size_t threads = 1) {
    Errand& errand = errands_[id];
    errand.kind = kind;
    errand.start = setting_.workers.now();
    errand.execution.threads = threads;
    try {
      const auto start = kind == Errand::Kind::look_up ? &Workers::queue_look_up : &Workers::start;
      (setting_.workers.*start)(id, [&errand, work = std::move(work)] {
        try {
          work(errand);
        } catch (...) {
          errand.failure = std::current_exception();
        }
      });
    } catch (...) {
      errands_.erase(id);
      throw;
    }
  }

  void take_next_ended() {
    const NodeId id = ended_.front();
    ended_.erase(ended_.begin());
    const auto ended = errands_.extract(id);
    const Errand& errand = ended.mapped();
    if ((errand.kind == Errand::Kind::look_up && !look_up_settles(id, errand)) ||
        (errand.kind == Errand::Kind::admitted && !attempt_settles(id, errand))) {
      return;
    }
    release_followers(id);
    if (errand.failure) {
      graph_.fail(id, errand.failure);
    } else {
      graph_.finish(id, errand.result);
    }
  }

  bool look_up_settles(NodeId id, const Errand& errand) {
    const GraphNode& node = graph_.node(id);
    --looking_up_;
    if (errand.result.cached) {
      timeline_.count_cached(node.action.step);
    }
    if (node.work == Work::find) {
      return true;
    }
    may_miss_.erase(may_miss_.find(*node.priority));
    if (errand.result.cached || errand.failure) {
      return true;
    }
    await_admission(id);
    return false;
  }

  bool attempt_settles(NodeId id, const Errand& errand) {
    const Action& action = graph_.node(id).action;
    const Cost& cost = errand.result.cost;
    // It may have ended by itself before the request reached it.
    const bool was_evicted = errand.execution.stop.stop_requested() && errand.failure;
    if (graph_.node(id).work != Work::compute) {
      timeline_.add({.label = action.label + (was_evicted ? " (stopped for memory)" : ""),
                     .step = action.step,
                     .start = errand.start,
                     .end = setting_.workers.now(),
                     .threads = errand.execution.threads,
                     .peak_memory = std::max(cost.peak(), errand.execution.memory.load())});
    }
    if (was_evicted) {
      admission_.requeue_evicted(id);
      return false;
    }
    if (!was_killed(errand.result)) {
      admission_.release(id, errand.result.succeeded() ? cost : Cost{});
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
    for (auto& [id, errand] : errands_) {
      errand.execution.stop.request_stop();
    }
    for (std::size_t ended = ended_.size(); ended < errands_.size();) {
      ended += setting_.workers.wait().size();
    }
  }

  Graph& graph_;
  const LoopSetting& setting_;
  Admission admission_;
  Timeline timeline_;
  std::map<NodeId, Errand> errands_;
  Nodes ended_;

  std::multimap<Priority, NodeId, std::greater<>> look_ups_;
  std::size_t looking_up_ = 0;
  std::multiset<Priority, std::greater<>> may_miss_;  // Look-ups that will then need a core.

  std::map<NodeId, std::string> leaders_;
  std::map<std::string, Nodes> followers_;
};

}  // namespace

Timeline run_graph(Graph& graph, const LoopSetting& setting) { return Loop(graph, setting).run(); }

}  // namespace kbuild
