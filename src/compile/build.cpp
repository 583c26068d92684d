#include "compile/build.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <mutex>

#include "compile/command_plan.hpp"
#include "compile/diagnostics.hpp"
#include "compile/speedups.hpp"
#include "support/resources.hpp"
#include "support/scheduler.hpp"

namespace kbuild {
namespace {

// Steps that others wait for come first, then bindings, whose errors concern every variant. Kernels
// follow, the longest first, as far as their history tells.
constexpr std::int64_t step_priority = std::int64_t{2} << 50U;
constexpr std::int64_t binding_priority = std::int64_t{1} << 50U;
constexpr std::int64_t ranks = 4;
constexpr double guessed_seconds_per_pass = 20;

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
  Forecast& forecast;
  BuildResult& result;
  std::mutex mutex;
  std::int64_t started = 0;
};

// Only the drivers in the catalog are known to list their steps truly.
bool has_known_driver(const Job& job) {
  const Target& target = job.variant.target;
  return (target.own || target.exercised != Exercised::never) &&
         std::ranges::none_of(job.toolchain.layers, [&](const LayerPtr& layer) {
           return layer->name == target.compute.sdk_layer && layer->packages.empty();
         });
}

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
    std::size_t trials = 0;
    const bool links_device =
        links() && std::ranges::any_of(job_.cmake.groups, &CompileGroup::relocatable);
    for (const CompileGroup& group : job_.cmake.groups) {
      for (const std::string& source : group.sources) {
        uncompiled_ += is_wanted(source) ? 1 : 0;
        needs_hipify_ |= is_wanted(source) && group.in_hipified_tree;
        trials += is_wanted(source) && job_.cmake.hipify.tried_as_written.contains(source) ? 1 : 0;
      }
    }
    shared_.host.reporter.expect(1 + (needs_hipify_ ? 1 : 0) + trials + uncompiled_ +
                                 (links_device ? 1 : 0) + (links() ? 1 : 0));
    schedule(step_priority, [this] { configure(); });
  }

 private:
  CompileName name_of(const std::string& source) const {
    return {.variant = job_.variant.name, .source = source};
  }

  bool is_wanted(const std::string& source) const {
    return !shared_.options.only || shared_.options.only->contains(name_of(source));
  }

  bool links() const { return !shared_.options.only && !shared_.options.look_only; }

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

  Action for_this_job(Action action) const {
    action.label = fmt::format("{} [{}]", action.label, job_.variant.name);
    action.toolchain = &job_.toolchain;
    return action;
  }

  ActionResult run(Action action) {
    action = for_this_job(std::move(action));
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
    sources_ = std::make_shared<InputFolder>(sources_folder(), job_.cmake.sources);
    generated_ = std::make_shared<InputFolder>(generated_folder(), job_.cmake.generated);
    scripts_ = std::make_shared<InputFolder>(fmt::format("{}/cmake", project_folder),
                                             files_under(job_.cmake.build_files, "cmake"));
    if (needs_hipify_) {
      schedule(step_priority, [this] { hipify(); });
    }
    schedule_compiles(false);
  }

  void hipify() {
    Action action{
        .label = "hipify", .step = "hipify", .argv = plan_.hipify, .inputs = {sources_, scripts_}};
    for (const auto& [path, blob] : job_.cmake.sources) {
      action.outputs.push_back(fmt::format("{}/{}", hipified_folder, path));
    }
    hipified_ = std::make_shared<InputFolder>(hipified_sources_folder(),
                                              files_under(run(action).outputs, hipified_folder));
    schedule_compiles(true);
    for (const std::string& header : headers_read_both_ways()) {
      shared_.host.reporter.warning(fmt::format(
          "{} tests __CUDACC__, which holds in converted sources but not in portable ones, and "
          "both kinds include it; they may disagree about its types",
          with_user_paths(sources_folder() + "/" + header, shared_.project)));
    }
  }

  Strings headers_read_both_ways() const {
    Strings converted;
    Strings as_written;
    for (const CompileCommand& command : plan_.compiles) {
      if (command.group->in_hipified_tree && !command.group->archs.empty() &&
          is_wanted(command.source)) {
        (command.hipified ? converted : as_written).push_back(command.source);
      }
    }
    return headers_in_dispute(job_.cmake.sources, converted, as_written);
  }

  void schedule_compiles(bool in_hipified_tree) {
    // Threads of their own, since a look-up may wait for the network.
    Scheduler look_ups(shared_.executor.parallel_look_ups());
    for (CompileCommand& command : plan_.compiles) {
      if (command.group->in_hipified_tree == in_hipified_tree && is_wanted(command.source)) {
        look_ups.add(0, [this, &command] {
          choose_sources(command);
          look_up(command);
        });
      }
    }
    look_ups.run();
  }

  std::string shown(const CompileCommand& command) const {
    return with_user_paths(sources_folder() + "/" + command.source, shared_.project);
  }

  void choose_sources(CompileCommand& command) {
    if (command.trial.empty()) {
      return;
    }
    const ActionResult result = run({.label = fmt::format("try {} without hipify", shown(command)),
                                     .step = "portability",
                                     .argv = command.trial,
                                     .inputs = {sources_, hipified_, generated_, scripts_},
                                     .outputs = {verdict_file}});
    const std::string verdict = result.outputs.at(verdict_file).read();
    if (verdict == "portable") {
      skip_hipify(command);
    } else if (verdict != "converted") {
      shared_.host.reporter.warning(fmt::format(
          "{}: hipify changes this test, and {} compiles either way; it is converted. Give the "
          "test a branch for HIP, or name the source .hip, to compile it as written",
          with_user_paths(verdict, shared_.project), shown(command)));
    }
  }

  Action compile_action(const CompileCommand& command) const {
    Action action{.label = "compile " + shown(command),
                  .step = "compile",
                  .argv = command.argv,
                  .inputs = {command.hipified ? hipified_ : sources_, generated_},
                  .outputs = {command.object}};
    const BackendRules& rules =
        command.group->archs.empty() ? cpu_rules() : rules_for(job_.variant.backend);
    append(action.argv, rules.sandbox_flags(job_.variant.target.compute, command.object));
    action.path_map_flag = rules.path_map_flag();
    if (FileSet files = rules.sandbox_files(); !files.empty()) {
      action.inputs.push_back(
          std::make_shared<InputFolder>(std::string(sandbox_folder), std::move(files)));
    }
    if (shared_.options.keep_temps) {
      append(action.argv, rules.keep_temps_flags());
      action.temp_extensions = {".ptx", ".cubin", ".s"};
    } else if (!shared_.options.plain) {
      action.speedups = speedups_digest();
      const std::size_t threads =
          std::min(command.group->archs.size(), shared_.executor.limits().cores);
      action.thread_flags = rules.thread_flags(threads);
      action.threads = action.thread_flags.empty() ? 1 : threads;
    }
    return for_this_job(std::move(action));
  }

  void look_up(const CompileCommand& command) {
    throw_if_stopped(shared_.host.stop);
    Action action = compile_action(command);
    if (const auto found = shared_.executor.find(action)) {
      Activity(shared_.host.reporter, action.label).finish(Outcome::cached);
      deliver(command, found->outputs, std::nullopt);
      return;
    }
    if (shared_.options.look_only) {
      const std::scoped_lock lock(shared_.mutex);
      shared_.result.missing.insert(name_of(command.source));
      return;
    }
    const Digest name =
        KeyHasher("history 1")
            .add_all("of", {shared_.project.spec.name, job_.variant.name, command.source})
            .finish();
    const auto priority = std::make_shared<std::int64_t>();
    const auto compile = std::make_shared<Compile>(
        Compile::Setting{.host = shared_.host,
                         .executor = shared_.executor,
                         .forecast = shared_.forecast,
                         .project = shared_.project,
                         .job = job_,
                         .command = command,
                         .history_file = shared_.options.history_folder / name.hex(),
                         .explain = shared_.options.explain,
                         .graph = [this]() -> const IncludeGraph& { return graph(); },
                         .schedule =
                             [this, priority](std::int64_t rank, Compile::Task task) {
                               schedule(*priority + rank, std::move(task));
                             },
                         .deliver =
                             [this, &command](const FileSet& outputs, const Effort& effort) {
                               deliver(command, outputs, effort);
                             }},
        std::move(action));
    *priority = priority_of(*compile);
    compile->schedule(0, [this, &started = *compile] { start(started); });
  }

  // No two compiles share a priority, so one ends before the next fills memory with its steps.
  std::int64_t priority_of(const Compile& compile) {
    const CompileGroup& group = *compile.setting().command.group;
    const double seconds =
        compile.previous() ? compile.previous()->seconds
                           : guessed_seconds_per_pass * static_cast<double>(group.archs.size() + 1);
    const bool is_binding = group.components.front() == shared_.project.spec.binding.name;
    const std::scoped_lock lock(shared_.mutex);
    const std::int64_t order = (static_cast<std::int64_t>(seconds) << 24U) - ++shared_.started;
    return (is_binding ? binding_priority : 0) + (order * ranks);
  }

  void start(Compile& compile) const {
    const CompileGroup& group = *compile.setting().command.group;
    const Language language = group.language;
    if (compile.whole().speedups.empty() || language == Language::c ||
        language == Language::assembly) {
      if (shared_.options.keep_temps && !shared_.options.plain) {
        compile.explain("it gets no speed-up, because of --keep-temps");
      }
      compile.run_whole();
    } else if (language == Language::cxx) {
      compile_with_preamble(compile);
    } else if (!has_known_driver(job_) || group.relocatable) {
      compile.explain(group.relocatable
                          ? "it runs in one call, because its device code is relocatable"
                          : "it runs in one call, because its SDK's steps have never been tried");
      compile.note(Way::whole);
      compile.run_whole();
    } else {
      (language == Language::cuda ? compile_cuda_in_steps : compile_hip_in_steps)(compile);
    }
  }

  const IncludeGraph& graph() {
    const std::scoped_lock lock(mutex_);
    return graph_ ? *graph_ : graph_.emplace(job_.cmake.sources);
  }

  // Without `effort`, it came from the cache.
  void deliver(const CompileCommand& command, const FileSet& outputs,
               const std::optional<Effort>& effort) {
    const std::scoped_lock lock(mutex_, shared_.mutex);
    ++(effort ? shared_.result.compiles_run : shared_.result.compiles_cached);
    if (effort) {
      shared_.result.timings[name_of(command.source)] = effort->seconds;
      for (const Way way : effort->ways) {
        ++shared_.result.speedups[way_name(way)];
      }
    }
    objects_.emplace(command.object, outputs.at(command.object));
    add_under(result_.temps, command.source, files_under(outputs, "temps"));
    if (--uncompiled_ > 0) {
      return;
    }
    if (links()) {
      schedule(step_priority, [this] { link(); });
    } else {
      result_.finished = true;
    }
  }

  // Each of the build folder's subfolders that holds objects.
  std::vector<InputFolderPtr> link_inputs() const {
    std::set<std::string> folders;
    for (const auto& [path, blob] : objects_) {
      folders.insert(path.substr(0, path.find('/')));
    }
    std::vector inputs{scripts_};
    for (const std::string& folder : folders) {
      inputs.push_back(std::make_shared<InputFolder>(fmt::format("{}/{}", build_folder, folder),
                                                     files_under(objects_, folder)));
    }
    return inputs;
  }

  FileSet run_link(const std::string& name, const Strings& argv, std::string_view output) {
    return run({.label = name,
                .step = name,
                .argv = argv,
                .inputs = link_inputs(),
                .outputs = {std::string(output)}})
        .outputs;
  }

  void link() {
    if (Strings argv = plan_.device_link; !argv.empty()) {
      append(argv, rules_for(job_.variant.backend).device_link_sandbox_flags());
      objects_.merge(run_link("device-link", argv, device_link_object));
    }
    result_.library = run_link("link", plan_.link, linked_library).at(std::string(linked_library));
    result_.finished = true;
  }

  Shared& shared_;
  const Job& job_;
  JobResult& result_;
  CommandPlan plan_;
  InputFolderPtr sources_;
  InputFolderPtr generated_;
  InputFolderPtr scripts_;
  InputFolderPtr hipified_;
  std::mutex mutex_;
  std::optional<IncludeGraph> graph_;
  FileSet objects_;
  std::size_t uncompiled_ = 0;
  bool needs_hipify_ = false;
};

}  // namespace

BuildResult run_jobs(const Host& host, Executor& executor, const Project& project,
                     const std::vector<Job>& jobs, const BuildOptions& options) {
  Scheduler scheduler(executor.limits().cores);
  Forecast forecast(host.reporter, executor.limits().cores);
  BuildResult result{.jobs = std::vector<JobResult>(jobs.size())};
  for (const std::string& name : way_name.all()) {
    result.speedups[name] = 0;
  }
  Shared shared{.host = host,
                .executor = executor,
                .project = project,
                .options = options,
                .scheduler = scheduler,
                .forecast = forecast,
                .result = result};
  std::deque<JobRunner> runners;
  for (std::size_t i = 0; i < jobs.size(); ++i) {
    runners.emplace_back(shared, jobs[i], result.jobs[i]).start();
  }
  try {
    scheduler.run();
  } catch (const GaveUp&) {  // NOLINT(bugprone-empty-catch): the job's result holds the failure
  }
  return result;
}

}  // namespace kbuild
