#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <set>

#include "compile/command_plan.hpp"
#include "compile/forecast.hpp"
#include "compile/history.hpp"
#include "exec/executor.hpp"
#include "generate/job.hpp"
#include "support/include_graph.hpp"

namespace kbuild {

// How a compile was done. Each is counted under "speedups" in `build --json`.
enum class Way : std::uint8_t { split, whole, lean, lean_fallback, precompiled };
inline constexpr EnumNames<Way, 5> way_name{
    {"split", "whole", "lean", "lean_fallback", "precompiled"}};

struct Effort {
  std::set<Way> ways;
  double seconds = 0;  // Of one core.
};

// One source that the cache lacks, on its way to an object: in one call, or in steps that the
// scheduler runs as tasks of their own.
class Compile : public std::enable_shared_from_this<Compile> {
 public:
  using Task = std::function<void()>;

  struct Setting {
    const Host& host;
    Executor& executor;
    Forecast& forecast;
    const Project& project;
    const Job& job;
    const CompileCommand& command;
    fs::path history_file;
    bool explain = false;
    std::function<const IncludeGraph&()> graph;
    std::function<void(std::int64_t rank, Task)> schedule;
    std::function<void(const FileSet& outputs, const Effort& effort)> deliver;
  };

  // `whole` is the call that CMake planned. Its key and its inputs stand for those of all steps.
  Compile(Setting setting, Action whole);

  const Setting& setting() const { return setting_; }
  const Action& whole() const { return whole_; }
  const std::optional<CompileHistory>& previous() const { return previous_; }

  // For the speed-ups' own fields, each of which only one task writes.
  CompileHistory& history() { return history_; }

  // Higher ranks start first. After one task fails, no other starts.
  void schedule(std::int64_t rank, Task task);

  // A step that sees this compile's toolchain and inputs.
  Action step(const std::string& name, Strings argv, Strings outputs) const;

  // Run a step. Both note what it read; run() also keeps what it prints, and throws if it fails.
  ActionResult attempt(Action action);
  ActionResult run(Action action);
  ActionResult accept(ActionResult result);

  void note(Way way);
  bool has_way(Way way);
  void note_read(const std::string& path);
  void explain(const std::string& text) const;

  // Each of these ends the compile.
  void run_whole();
  void finish(const FileSet& outputs);

 private:
  void begin();

  Setting setting_;
  Action whole_;
  std::optional<CompileHistory> previous_;
  CompileHistory history_;
  Forecast::Share share_;
  std::once_flag begun_;
  std::optional<Activity> activity_;
  std::atomic<bool> failed_ = false;
  std::mutex mutex_;
  std::set<std::string> read_;
  std::set<Way> ways_;
  std::map<std::string, std::uint64_t> peaks_;
  Strings printed_;
};

}  // namespace kbuild
