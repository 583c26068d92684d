#pragma once

#include "backend/step_list.hpp"
#include "exec/graph.hpp"

namespace kbuild {

// A way to an object. It lives until the nodes that it adds are complete.
class CompileMethod {
 public:
  virtual ~CompileMethod() = default;
  virtual void add_nodes() = 0;
};

// Adds the steps of one compile to the graph.
class StepRunner {
 public:
  virtual ~StepRunner() = default;

  virtual Graph& graph() = 0;
  virtual const Action& whole_call() const = 0;

  // A step that sees this compile's toolchain and inputs.
  virtual Action step(const std::string& name, Strings argv, Strings outputs) const = 0;
  virtual NodeId attempt(Action step, Continuation then) = 0;
  // Keeps what a step printed, for the user. Throws if it failed.
  virtual void accept(const ActionResult& result) = 0;

  virtual void print(const std::string& text) = 0;

  // Attempts a step, and accepts its result. `then` gets the outputs that are in /tmp, by name.
  NodeId run(Action step, std::function<void(const FileSet&)> then) {
    return attempt(std::move(step), [this, then = std::move(then)](const ActionResult& result) {
      accept(result);
      then(files_under(result.outputs, "/tmp"));
    });
  }

  // A failure on shortened text is no verdict on the source. So if `is_shortened`, one in `body` is
  // only reported, and `doubt` must see to it that the real text is compiled.
  virtual void doubt_if(bool is_shortened, std::function<void()> body,
                        std::function<void()> doubt) = 0;

  // Higher ranks start first.
  NodeId ranked(int rank, Nodes after, std::function<void()> body) {
    Priority priority = graph().priority();
    priority.rank = rank;
    return graph().after(std::move(after), std::move(body), priority);
  }

  // As in Priority::deferred.
  virtual NodeId deferred(Nodes after, std::function<void()> body) = 0;

  // Gives `then` the lines that the driver prints with `flag`. It takes a file of options after
  // `from_file`.
  virtual void list_steps(const std::string& flag, const std::string& from_file,
                          std::function<void(const Strings&)> then) = 0;
};

}  // namespace kbuild
