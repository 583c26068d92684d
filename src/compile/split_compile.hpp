#pragma once

#include <atomic>
#include <memory>

#include "backend/step_list.hpp"
#include "compile/compile.hpp"
#include "lean/lean_text.hpp"

namespace kbuild {

// What the step-by-step compiles of CUDA and HIP share: the driver's listing, and lean headers.
//
// Why steps give the whole call's object: they are the commands that the driver says it would run,
// on the same files. Only temporary names differ, and StepList refuses each option under which
// those can reach an output. A step's key covers its arguments, its programs, the text that it is
// given and the project's files that it opens. A step that is kept from the project, so that
// variants can share it, must name no file but its temporaries.
class SplitCompile : public std::enable_shared_from_this<SplitCompile> {
 public:
  explicit SplitCompile(Compile& compile) : compile_(compile) {}
  SplitCompile(SplitCompile&&) = delete;
  virtual ~SplitCompile() = default;

  // Runs the whole call if the driver's steps are not understood.
  void start();

 protected:
  // What the driver prints with `flag`. It takes a file of options after `from_file`.
  std::string listing(const std::string& flag, const std::string& from_file);
  static std::vector<Strings> commands_in(const Strings& lines);

  void schedule(std::int64_t rank, Compile::Task task);

  // Decides whether to try lean headers, for a compiler that gets these arguments.
  void choose_headers(const Strings& device_compile);
  bool wants_lean() const { return lean_; }

  // Gives what `compile` makes of a pass's lean text, or nothing if the pass needs the real one.
  // `compile` throws Unprovable unless its result is the real one.
  std::optional<FileSet> try_lean(const Blob& preprocessed,
                                  const std::function<FileSet(const LeanText&)>& compile);
  // For a step on lean text, whose failure is no verdict on the source.
  ActionResult run_lean(Action action);
  bool any_pass_was_lean() const { return any_pass_was_lean_; }

  // With the real headers, or else in one call. All tasks must have ended.
  void start_again(const std::string& reason);
  void finish(const Blob& object);

  Compile& compile_;

 private:
  // May throw NotUnderstood, but only before it has scheduled anything.
  virtual void plan() = 0;
  virtual void restart() = 0;
  void run_whole(const std::string& reason);
  void give_up_lean(const std::string& reason);

  std::atomic<bool> lean_ = false;
  std::atomic<bool> any_pass_was_lean_ = false;
};

}  // namespace kbuild
