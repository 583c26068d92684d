#pragma once

#include <atomic>
#include <memory>

#include "backend/step_list.hpp"
#include "engine/compile.hpp"

namespace kbuild {

// What the step-by-step compiles of CUDA and HIP share: the driver's listing, and lean headers.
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

  // Decides on lean headers. `macro_listing` is a device pass that writes its macros to its output.
  void choose_headers(Action macro_listing);

  // Gives `pass` the lean headers if they are in use, and says whether it did.
  bool make_lean(Action& pass);
  bool any_pass_was_lean() const { return any_pass_was_lean_; }
  void give_up_lean(const std::string& reason);

  // With the real headers, or else in one call. All tasks must have ended.
  void start_again(const std::string& reason);
  void finish(const Blob& object);

  Compile& compile_;

 private:
  // May throw NotUnderstood, but only before it has scheduled anything.
  virtual void plan() = 0;
  virtual void restart() = 0;
  void run_whole(const std::string& reason);

  InputFolderPtr lean_folder_;
  std::string lean_name_;
  std::atomic<bool> lean_ = false;
  std::atomic<bool> any_pass_was_lean_ = false;
};

}  // namespace kbuild
