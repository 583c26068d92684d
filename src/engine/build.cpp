#include "engine/build.hpp"

#include <fmt/format.h>

#include <deque>
#include <mutex>

#include "engine/command_plan.hpp"
#include "engine/diagnostics.hpp"
#include "support/scheduler.hpp"

namespace kbuild {
namespace {

// Steps that others wait for come first, then bindings, whose errors concern every variant.
constexpr std::int64_t step_priority = 2;
constexpr std::int64_t binding_priority = 1;
constexpr std::int64_t kernel_priority = 0;

// Stops the scheduler after a failure that has been reported.
class GaveUp : public Error {
 public:
  GaveUp() : Error("stopped at the first failure") {}
};

struct Shared {
  const Host& host;
  Executor& executor;
  const Project& project;
  const BuildOptions& options;
  Scheduler& scheduler;
  std::atomic<std::size_t> compiles_run = 0;
  std::atomic<std::size_t> compiles_cached = 0;
};

// Takes one variant through configure, hipify, compile and link. Each step schedules the next.
class JobRunner {
 public:
  JobRunner(Shared& shared, const Job& job, JobResult& result)
      : shared_(shared), job_(job), result_(result) {}

  void start() {
    if (!job_.variant.is_compiled()) {
      result_.finished = true;
      return;
    }
    std::size_t steps = job_.cmake.hipified.empty() ? 2 : 3;
    for (const CompileGroup& group : job_.cmake.groups) {
      steps += group.sources.size();
    }
    shared_.host.reporter.expect(steps);
    schedule(step_priority, [this] { configure(); });
  }

 private:
  void schedule(std::int64_t priority, std::function<void()> step) {
    shared_.scheduler.add(priority, [this, step = std::move(step)] {
      throw_if_stopped(shared_.host.stop);
      try {
        step();
      } catch (const Interrupted&) {
        throw;
      } catch (const Error& error) {
        fail(error);
      }
    });
  }

  void fail(const Error& error) {
    shared_.host.reporter.error(error);
    const std::scoped_lock lock(mutex_);
    result_.failure = result_.failure.value_or(error.what());
    if (!shared_.options.keep_going) {
      throw GaveUp();
    }
  }

  ActionResult run(Action action) {
    action.label = fmt::format("{} [{}]", action.label, job_.variant.name);
    action.toolchain = &job_.toolchain;
    Activity activity(shared_.host.reporter, action.label);
    ActionResult result = shared_.executor.run(action);
    if (!result.process.succeeded()) {
      throw action_failure(action, result.process, shared_.project);
    }
    activity.finish(result.cached ? Outcome::cached : Outcome::done,
                    with_user_paths(result.process.output, shared_.project));
    return result;
  }

  void configure() {
    plan_ = read_plan(job_.cmake, run(configure_action(job_.cmake, job_.toolchain)).outputs);
    uncompiled_ = plan_.compiles.size();
    sources_ = std::make_shared<InputFolder>(sources_folder(), job_.cmake.sources);
    generated_ = std::make_shared<InputFolder>(generated_folder(), job_.cmake.generated);
    if (!plan_.hipify.empty()) {
      schedule(step_priority, [this] { hipify(); });
    }
    schedule_compiles(false);
  }

  void hipify() {
    Action action{.label = "hipify",
                  .argv = plan_.hipify,
                  .inputs = {sources_, std::make_shared<InputFolder>(
                                           fmt::format("{}/cmake", project_folder),
                                           files_under(job_.cmake.build_files, "cmake"))}};
    for (const std::string& path : job_.cmake.hipified) {
      action.outputs.push_back(fmt::format("{}/{}", hipified_folder, path));
    }
    hipified_ = std::make_shared<InputFolder>(hipified_sources_folder(),
                                              files_under(run(action).outputs, hipified_folder));
    schedule_compiles(true);
  }

  void schedule_compiles(bool in_hipified_tree) {
    for (const CompileCommand& command : plan_.compiles) {
      if (command.group->in_hipified_tree == in_hipified_tree) {
        const bool binding = command.group->components.front() == shared_.project.spec.binding.name;
        schedule(binding ? binding_priority : kernel_priority,
                 [this, &command] { compile(command); });
      }
    }
  }

  Action compile_action(const CompileCommand& command) const {
    Action action{.label = "compile " + with_user_paths(sources_folder() + "/" + command.source,
                                                        shared_.project),
                  .argv = command.argv,
                  .inputs = {command.group->in_hipified_tree ? hipified_ : sources_, generated_},
                  .outputs = {command.object}};
    const BackendRules& rules =
        command.group->archs.empty() ? cpu_rules() : rules_for(job_.variant.backend);
    append(action.argv, rules.sandbox_flags(job_.variant.target.compute, command.object));
    if (shared_.options.keep_temps) {
      append(action.argv, rules.keep_temps_flags());
      action.temp_extensions = {".ptx", ".cubin", ".s"};
    }
    return action;
  }

  void compile(const CompileCommand& command) {
    const ActionResult result = run(compile_action(command));
    ++(result.cached ? shared_.compiles_cached : shared_.compiles_run);
    const std::scoped_lock lock(mutex_);
    objects_.emplace(command.object, result.outputs.at(command.object));
    add_under(result_.temps, command.source, files_under(result.outputs, "temps"));
    if (--uncompiled_ == 0) {
      schedule(step_priority, [this] { link(); });
    }
  }

  void link() {
    const std::string library(linked_library);
    const auto objects = std::make_shared<InputFolder>(fmt::format("{}/CMakeFiles", build_folder),
                                                       files_under(objects_, "CMakeFiles"));
    result_.library =
        run({.label = "link", .argv = plan_.link, .inputs = {objects}, .outputs = {library}})
            .outputs.at(library);
    result_.finished = true;
  }

  Shared& shared_;
  const Job& job_;
  JobResult& result_;
  CommandPlan plan_;
  InputFolderPtr sources_;
  InputFolderPtr generated_;
  InputFolderPtr hipified_;
  std::mutex mutex_;
  FileSet objects_;
  std::size_t uncompiled_ = 0;
};

}  // namespace

BuildResult run_jobs(const Host& host, Executor& executor, const Project& project,
                     const std::vector<Job>& jobs, const BuildOptions& options) {
  Scheduler scheduler(options.jobs);
  Shared shared{.host = host,
                .executor = executor,
                .project = project,
                .options = options,
                .scheduler = scheduler};
  BuildResult result{.jobs = std::vector<JobResult>(jobs.size())};
  std::deque<JobRunner> runners;
  for (std::size_t i = 0; i < jobs.size(); ++i) {
    runners.emplace_back(shared, jobs[i], result.jobs[i]).start();
  }
  try {
    scheduler.run();
  } catch (const GaveUp&) {  // NOLINT(bugprone-empty-catch): the job's result holds the failure
  }
  result.compiles_run = shared.compiles_run;
  result.compiles_cached = shared.compiles_cached;
  return result;
}

}  // namespace kbuild
