#pragma once

#include "backend/step_runner.hpp"
#include "lean/lean_text.hpp"

namespace kbuild {

// While a text is pruned, its tokens take about this many times its size.
inline constexpr std::uint64_t pruning_overhead = 16;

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

  virtual StepRunner& runner() = 0;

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
  virtual void note_device_unit() = 0;
  virtual void explain(const std::string& text) = 0;

  // Once all steps have ended: compiles anew with the real headers, or if those were used, in one
  // call.
  virtual void start_again(const std::string& reason) = 0;
  virtual void finish(const FileSet& outputs) = 0;
};

}  // namespace kbuild
