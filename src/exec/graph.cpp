#include "exec/graph.hpp"

namespace kbuild {

NodeId Graph::add(GraphNode node) {
  const NodeId id = entries_.size();
  node.priority = node.priority.value_or(priority());
  Entry& entry = entries_.emplace_back(Entry{.node = std::move(node), .parent = current_});
  if (current_) {
    ++entries_[*current_].open_parts;
  }
  for (const NodeId earlier : entry.node.after) {
    if (entries_.at(earlier).open_parts > 0) {
      entries_[earlier].waiters.push_back(id);
      ++entry.awaited;
    }
  }
  if (entry.awaited == 0) {
    ready_.push_back(id);
  }
  return id;
}

NodeId Graph::after(Nodes nodes, std::function<void()> body, std::optional<Priority> priority) {
  return add({.after = std::move(nodes),
              .priority = priority,
              .then = [body = std::move(body)](const ActionResult&) { body(); }});
}

NodeId Graph::guard(std::function<void()> body, ErrorHandler handler,
                    std::optional<Priority> priority) {
  // The outer node holds what the handler adds, which the failure must not cancel.
  return after(
      {},
      [this, body = std::move(body), handler = std::move(handler)] {
        const NodeId inner = after({}, body);
        entries_[inner].handler = handler;
      },
      priority);
}

NodeId Graph::take_ready() {
  const NodeId id = ready_.front();
  ready_.pop_front();
  return id;
}

bool Graph::is_cancelled(NodeId id) const {
  const Entry& entry = entries_[id];
  return entry.has_failed || (entry.parent && is_cancelled(*entry.parent));
}

void Graph::call_as(NodeId id, const std::function<void()>& callback) {
  current_ = id;
  try {
    callback();
  } catch (const Interrupted&) {
    throw;
  } catch (const Error& error) {
    handle(id, error, std::current_exception());
  } catch (const fs::filesystem_error& error) {
    handle(id, error_of(error), std::current_exception());
  }
  current_.reset();
}

void Graph::handle(NodeId id, const Error& error, const std::exception_ptr& failure) {
  Entry& entry = entries_[id];
  if (!entry.parent) {
    std::rethrow_exception(failure);
  }
  entry.has_failed = true;
  if (entry.handler) {
    call_as(*entry.parent, [&] { entry.handler(error); });
  } else {
    handle(*entry.parent, error, failure);
  }
}

void Graph::finish(NodeId id, const ActionResult& result) {
  if (const Continuation& then = entries_[id].node.then) {
    call_as(id, [&] { then(result); });
  }
  end(id);
}

void Graph::fail(NodeId id, const std::exception_ptr& failure) {
  call_as(id, [&] { std::rethrow_exception(failure); });
  end(id);
}

void Graph::end(NodeId id) {
  entries_[id].node = {.priority = entries_[id].node.priority};
  for (std::optional part = id; part && --entries_[*part].open_parts == 0;
       part = entries_[*part].parent) {
    entries_[*part].handler = nullptr;
    for (const NodeId waiter : std::exchange(entries_[*part].waiters, {})) {
      if (--entries_[waiter].awaited == 0) {
        ready_.push_back(waiter);
      }
    }
  }
}

}  // namespace kbuild
