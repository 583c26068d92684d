#pragma once

#include <deque>
#include <functional>
#include <optional>

#include "exec/action.hpp"
#include "exec/priority.hpp"
#include "store/action_result.hpp"

namespace kbuild {

using NodeId = std::size_t;
using Nodes = std::vector<NodeId>;

using Continuation = std::function<void(const ActionResult&)>;
using ErrorHandler = std::function<void(const Error&)>;

// What the loop has another thread do for a node.
enum class Work : std::uint8_t {
  none,
  find,     // Looks in the caches. The result is `cached` if one has it.
  execute,  // Runs the action.
  run,      // Looks in the caches, and runs the action on a miss.
  record,   // Stores `result` as the action's, for one that was made in steps.
  compute   // Calls `computation`, which takes a core.
};

struct GraphNode {
  Work work = Work::none;
  Action action;
  ActionResult result;
  std::function<void()> computation;
  Nodes after;
  std::optional<Priority> priority;  // By default, that of the node which adds it.
  std::function<void()> on_start;    // Not called for a result from a cache.
  Continuation then;                 // Also gets the result of an action that failed.
};

// What is to be done, and in which order. All its members and callbacks run on the loop's thread.
//
// A continuation may add nodes, which become part of its own node. A node is complete when all its
// parts are, so one that waits for a compile need not know of its steps or of a fall-back.
class Graph {
 public:
  NodeId add(GraphNode node);
  NodeId after(Nodes nodes, std::function<void()> body, std::optional<Priority> priority = {});

  // Calls `function` on another thread, and `then` with its value.
  template <typename Function, typename Then>
  NodeId compute(Function function, Then then, std::uint64_t bytes = 1) {
    const auto value = std::make_shared<std::optional<std::invoke_result_t<Function>>>();
    return add({.work = Work::compute,
                .action = {.step = "compute", .known_peak = bytes},
                .computation = [value, function] { value->emplace(function()); },
                .then = [value, then](const ActionResult&) { then(std::move(**value)); }});
  }

  // Like try and catch. An Error in any part of `body` cancels the parts that have not started.
  // `handler` gets each such error, and may add nodes or throw.
  NodeId guard(std::function<void()> body, ErrorHandler handler,
               std::optional<Priority> priority = {});

  // A guard for one kind of error.
  template <typename Reason>
  NodeId fall_back(std::function<void()> body, std::function<void(const Reason&)> otherwise) {
    return guard(std::move(body), [otherwise = std::move(otherwise)](const Error& error) {
      const auto* reason = dynamic_cast<const Reason*>(&error);
      if (reason == nullptr) {
        throw;  // Handlers run inside the catch block of their error.
      }
      otherwise(*reason);
    });
  }

  // That of the node whose continuation is running.
  Priority priority() const { return current_ ? *entries_[*current_].node.priority : Priority{}; }

  // Nothing more starts. What is running ends, and its result is kept.
  void stop() { is_stopped_ = true; }

  // The rest is for the loop.

  bool is_stopped() const { return is_stopped_; }
  bool has_ready() const { return !ready_.empty(); }
  NodeId take_ready();
  const GraphNode& node(NodeId id) const { return entries_[id].node; }
  bool is_cancelled(NodeId id) const;

  // Each node ends in one of these, of which the last calls nothing. They throw what no handler
  // takes.
  void finish(NodeId id, const ActionResult& result);
  void fail(NodeId id, const std::exception_ptr& failure);
  void end(NodeId id);

 private:
  struct Entry {
    GraphNode node;
    std::optional<NodeId> parent;  // The node that it is a part of.
    std::size_t awaited = 0;
    std::size_t open_parts = 1;  // With its own work.
    Nodes waiters;
    ErrorHandler handler;
    bool has_failed = false;
  };

  void call_as(NodeId id, const std::function<void()>& callback);
  void handle(NodeId id, const Error& error, const std::exception_ptr& failure);

  std::deque<Entry> entries_;
  std::deque<NodeId> ready_;
  std::optional<NodeId> current_;
  bool is_stopped_ = false;
};

}  // namespace kbuild
