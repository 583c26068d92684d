#pragma once

#include "compile/command_plan.hpp"
#include "compile/compile_jobs.hpp"
#include "compile/forecast.hpp"
#include "compile/header_index.hpp"
#include "compile/history.hpp"

namespace kbuild {

// A compile that does not depend on Python, and so serves the variants of all versions.
struct CommonCompile {
  NodeId node = 0;
  std::optional<ActionResult> result;
};

// What all variants of one build plan with.
struct BuildScope {
  const Host& host;
  const Project& project;
  const std::vector<Job>& jobs;
  const CompileOptions& options;
  Graph graph;
  Forecast forecast;
  HeaderIndex headers;
  CompileResult result;
  std::map<Digest, CommonCompile> common_compiles;  // By the action's key.
  std::int64_t compiles_planned = 0;
  std::map<std::string, std::pair<double, const Job*>> first_compiles;  // Seconds, by source.
};

// One source that the cache lacks, on its way to an object: in one call, or in steps.
class Compile final : public StepRunner {
 public:
  // `whole_call` is the one that CMake planned. Its key and its inputs stand for those of all
  // steps.
  Compile(BuildScope& scope, const Job& job, const CompileCommand& command, Action whole_call,
          Continuation deliver);

  BuildScope& scope() const { return scope_; }
  const Job& job() const { return job_; }
  const CompileCommand& command() const { return command_; }
  const Priority& priority() const { return priority_; }
  const std::optional<CompileHistory>& previous() const { return previous_; }
  // What the next compile will know. The speed-ups fill in their own fields.
  CompileHistory& history() { return history_; }

  // Chooses a method, and adds its nodes.
  void start();

  Graph& graph() override { return scope_.graph; }
  const Action& whole_call() const override { return whole_call_; }
  Action step(const std::string& name, Strings argv, Strings outputs) const override;
  NodeId attempt(Action step, Continuation then) override;
  void accept(const ActionResult& result) override;
  void print(const std::string& text) override { append_missing(printed_, {text}); }
  void doubt_if(bool is_shortened, std::function<void()> body,
                std::function<void()> doubt) override;
  NodeId deferred(Nodes after, std::function<void()> body) override;
  void list_steps(const std::string& flag, const std::string& from_file,
                  std::function<void(const Strings&)> then) override;

  void note(Speedup speedup) { speedups_.insert(speedup); }
  bool has_noted(Speedup speedup) const { return speedups_.contains(speedup); }
  void note_read(const std::string& path) { read_.insert(path); }
  const std::set<std::string>& files_read() const { return read_; }
  void explain(const std::string& text) const;

  // For a step on shortened text. If it failed, this reports an error in the project's files at
  // once, and throws Unprovable with `reason`, so that the real text decides.
  void require_shortened_success(const ActionResult& result, const std::string& reason);
  // False if it names only errors that another pass has named.
  bool is_new_failure(const Error& error);

  // Each of these ends the compile.
  void run_whole();
  void finish_steps(const FileSet& outputs);

 private:
  NodeId add_action(Action action, Continuation then, Work work);
  void announce(const Error& error);
  void explain_miss() const;
  void show_as_running();
  ActionResult finish(const FileSet& outputs);

  BuildScope& scope_;
  const Job& job_;
  const CompileCommand& command_;
  Action whole_call_;
  Continuation deliver_;
  fs::path history_file_;
  std::optional<CompileHistory> previous_;
  CompileHistory history_;
  Priority priority_;
  Forecast::Progress progress_;
  std::unique_ptr<CompileMethod> method_;
  std::optional<Activity> activity_;

  Cost cost_;
  std::set<std::string> read_;
  std::set<Speedup> speedups_;
  Strings printed_;
  std::set<std::string> error_lines_;
};

}  // namespace kbuild
