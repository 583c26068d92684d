#pragma once

#include "backend/step_list.hpp"
#include "exec/graph.hpp"
#include "lean/lean_text.hpp"

namespace kbuild {

// A way to an object. It lives until the nodes that it adds are complete.
class CompileMethod {
 public:
  virtual ~CompileMethod() = default;
  virtual void add_nodes() = 0;
};

// A device pass's lean text, and what was learned in making it.
struct LeanSource {
  LeanText facts;  // Without the text.
  Blob text;
};
using LeanSourcePtr = std::shared_ptr<const LeanSource>;

// One compile of a GPU source, as a backend sees it when it turns the driver's call into steps.
//
// Why steps give the whole call's object: they are the commands that the driver says it would run,
// on the same files. Only temporary names differ, and StepList refuses each option under which
// those can reach an output. A step's key covers its arguments, its programs, its files in /tmp and
// the project's files that it opens. A step that is kept from the project, so that variants can
// share it, must name no file but its temporaries.
//
// After NotUnderstood, the source gets the whole call. That must come before any long step.
class SplitCompile {
 public:
  virtual ~SplitCompile() = default;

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

  // Decides whether to try lean headers, for a compiler that gets these arguments.
  virtual void choose_headers(const Strings& device_compile) = 0;
  virtual bool wants_lean() const = 0;
  // Adds `lean_pass`, which throws Unprovable unless its result is the real one, or else
  // `real_pass`.
  virtual void try_lean(const Blob& preprocessed,
                        std::function<void(const LeanSourcePtr&)> lean_pass,
                        std::function<void()> real_pass) = 0;
  // For a step on lean text, whose failure is no verdict on the source.
  virtual void attempt_lean(Action step, Continuation then) = 0;
  virtual bool any_pass_was_lean() const = 0;

  // Once all steps have ended: compiles anew with the real headers, or if those were used, in one
  // call.
  virtual void start_again(const std::string& reason) = 0;
  virtual void finish(const FileSet& outputs) = 0;
};

}  // namespace kbuild
