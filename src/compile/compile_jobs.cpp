#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <list>

#include "compile/compile.hpp"
#include "compile/diagnostics.hpp"
#include "compile/source_views.hpp"
#include "compile/variant_actions.hpp"
#include "support/resources.hpp"

namespace kbuild {
namespace {

// A source of a variant, with what its compile sees as it is written and after hipify.
struct Unit {
  CompileCommand command;
  InputFolderPtr as_written;
  InputFolderPtr converted;
};

// Adds one variant to the graph: configure, hipify, compile, link.
class VariantPlan {
 public:
  VariantPlan(BuildScope& scope, const Job& job, JobResult& result)
      : scope_(scope), graph_(scope.graph), job_(job), result_(result) {}

  void add_nodes() {
    if (!job_.variant.is_compiled()) {
      result_.finished = true;
      return;
    }
    expect_tasks();
    const NodeId compiles = guarded([this] { configure(); });
    graph_.after({compiles}, [this] {
      if (result_.failure || !links()) {
        result_.finished = !result_.failure;
      } else {
        guarded([this] { link(); });
      }
    });
  }

 private:
  CompileName name_of(const std::string& source) const {
    return {.variant = job_.variant.name, .source = source};
  }

  bool is_wanted(const std::string& source) const {
    return !scope_.options.only || scope_.options.only->contains(name_of(source));
  }

  bool links() const { return !scope_.options.only && !scope_.options.look_only; }

  std::string shown(const std::string& path) const {
    return with_user_paths(sources_folder() + "/" + path, scope_.project);
  }

  void expect_tasks() {
    std::size_t tasks = 1;
    for (const CompileGroup& group : job_.cmake.groups) {
      for (const std::string& source : group.sources) {
        if (is_wanted(source)) {
          tasks += job_.cmake.hipify.tried_as_written.contains(source) ? 2U : 1U;
          needs_hipify_ |= group.in_hipified_tree;
        }
      }
    }
    if (links()) {
      tasks += std::ranges::any_of(job_.cmake.groups, &CompileGroup::relocatable) ? 2U : 1U;
    }
    scope_.host.reporter.expect(tasks + (needs_hipify_ ? 1 : 0));
  }

  void fail(const Error& error) {
    scope_.host.reporter.error(error);
    result_.failure = result_.failure.value_or(error.what());
    if (!scope_.options.keep_going) {
      graph_.stop();
    }
  }

  NodeId guarded(std::function<void()> body) {
    return graph_.guard(std::move(body), [this](const Error& error) { fail(error); });
  }

  Action for_this_job(Action action) const {
    action.label = fmt::format("{} [{}]", action.label, job_.variant.name);
    action.toolchain = &job_.toolchain;
    return action;
  }

  void report_cached(const std::string& label, const ActionResult& result) const {
    Activity(scope_.host.reporter, label)
        .finish(Outcome::cached, with_user_paths(result.printed, scope_.project));
  }

  // For an action that is a task of its own, and must succeed.
  NodeId run(Action plain, std::function<void(const FileSet&)> then) {
    const Action action = for_this_job(std::move(plain));
    const auto activity = std::make_shared<std::optional<Activity>>();
    return graph_.add(
        {.work = Work::run,
         .action = action,
         .on_start =
             [this, activity, label = action.label] {
               if (!*activity) {
                 activity->emplace(scope_.host.reporter, label);
               }
             },
         .then =
             [this, activity, action, then = std::move(then)](const ActionResult& result) {
               if (!result.succeeded()) {
                 throw action_failure(action, result, scope_.project,
                                      rules_for(job_.variant.backend));
               }
               if (result.cached) {
                 report_cached(action.label, result);
               } else {
                 (*activity)->finish(Outcome::done,
                                     with_user_paths(result.printed, scope_.project));
               }
               then(result.outputs);
             }});
  }

  void configure() {
    generated_ = std::make_shared<InputFolder>(generated_folder(), job_.cmake.generated);
    run(configure_action(job_.cmake, job_.toolchain), [this](const FileSet& outputs) {
      graph_.compute([this, outputs] { return read_plan(job_.cmake, outputs); },
                     [this](CommandPlan plan) {
                       plan_ = std::move(plan);
                       add_units(std::nullopt);
                       if (needs_hipify_) {
                         run(hipify_action(job_.cmake, plan_), [this](const FileSet& converted) {
                           add_units(files_under(converted, hipified_folder));
                         });
                       }
                     });
    });
  }

  // Those outside the hipified tree, or with the files that hipify wrote, those inside.
  std::vector<Unit> units_of(std::optional<FileSet> converted) const {
    SourceViews as_written(sources_folder(), *job_.cmake.includes, job_.toolchain, scope_.headers);
    std::optional<IncludeGraph> graph;
    std::optional<SourceViews> hipified;
    if (converted) {
      converted->insert(job_.cmake.sources.begin(), job_.cmake.sources.end());
      graph.emplace(std::move(*converted), job_.cmake.includes.get());
      hipified.emplace(hipified_sources_folder(), *graph, job_.toolchain, scope_.headers);
    }
    std::vector<Unit> units;
    for (const CompileCommand& command : plan_.compiles) {
      const auto view = [&](SourceViews& views) {
        return scope_.options.whole_project ? views.whole()
                                            : views.view_for(*command.group, command.source);
      };
      if (command.hipified == hipified.has_value() && is_wanted(command.source)) {
        units.push_back({.command = command,
                         .as_written = view(as_written),
                         .converted = hipified ? view(*hipified) : nullptr});
      }
    }
    return units;
  }

  void add_units(const std::optional<FileSet>& converted) {
    graph_.compute([this, converted] { return units_of(converted); },
                   [this](std::vector<Unit> planned) {
                     std::vector<Unit>& units = units_.emplace_back(std::move(planned));
                     std::vector<const Unit*> settled;
                     Nodes trials;
                     for (Unit& unit : units) {
                       if (unit.command.trial.empty()) {
                         settled.push_back(&unit);
                       } else {
                         trials.push_back(guarded([this, &unit] { try_as_written(unit); }));
                         graph_.after({trials.back()}, [this, &unit] {
                           if (unit.command.trial.empty()) {
                             add_compiles({&unit});
                           }
                         });
                       }
                     }
                     add_compiles(settled);
                     graph_.after(trials,
                                  [this, &units] { warn_of_headers_read_both_ways(units); });
                   });
  }

  // Clears the unit's trial once it has a verdict.
  void try_as_written(Unit& unit) {
    CompileCommand& command = unit.command;
    run({.label = fmt::format("try {} without hipify", shown(command.source)),
         .step = "portability",
         .argv = command.trial,
         .inputs = {unit.as_written, unit.converted, generated_,
                    scripts_for(job_.cmake, {{"tried_as_written", {command.source}}})},
         .outputs = {verdict_file}},
        [this, &command](const FileSet& outputs) {
          command.trial.clear();
          const std::string verdict = outputs.at(verdict_file).read();
          if (verdict == "portable") {
            skip_hipify(command);
          } else if (verdict != "converted") {
            scope_.host.reporter.warning(fmt::format(
                "{}: hipify changes this test, and {} compiles either way; it is converted. Give "
                "the "
                "test a branch for HIP, or name the source .hip, to compile it as written",
                with_user_paths(verdict, scope_.project), shown(command.source)));
          }
        });
  }

  void warn_of_headers_read_both_ways(const std::vector<Unit>& units) const {
    Strings converted;
    Strings as_written;
    for (const Unit& unit : units) {
      if (!unit.command.group->archs.empty()) {
        (unit.command.hipified ? converted : as_written).push_back(unit.command.source);
      }
    }
    for (const std::string& header :
         headers_in_dispute(*job_.cmake.includes, converted, as_written)) {
      scope_.host.reporter.warning(fmt::format(
          "{} tests __CUDACC__, which holds in converted sources but not in portable ones, and "
          "both kinds include it; they may disagree about its types",
          shown(header)));
    }
  }

  Action compile_action(const Unit& unit) const {
    const CompileCommand& command = unit.command;
    Action action{.label = "compile " + shown(command.source),
                  .step = "compile",
                  .argv = command.argv,
                  .inputs = {command.hipified ? unit.converted : unit.as_written, generated_},
                  .outputs = {command.object},
                  .family = backend_name(job_.variant.backend) + " " + command.group->name};
    const BackendRules& rules =
        command.group->archs.empty() ? cpu_rules() : rules_for(job_.variant.backend);
    append(action.argv, rules.sandbox_flags(job_.variant.target.compute, command.object));
    action.path_map_flag = rules.path_map_flag();
    if (FileSet files = rules.sandbox_files(); !files.empty()) {
      action.inputs.push_back(
          std::make_shared<InputFolder>(std::string(sandbox_folder), std::move(files)));
    }
    if (scope_.options.keep_temps) {
      append(action.argv, rules.keep_temps_flags());
      action.temp_extensions = {".ptx", ".cubin", ".s"};
    } else if (!scope_.options.whole_calls) {
      action.speedups = speedups_digest();
      const std::size_t threads =
          std::min(command.group->archs.size(), scope_.options.limits.cores);
      action.thread_flags = rules.thread_flags(threads);
      action.threads = action.thread_flags.empty() ? 1 : threads;
    }
    return for_this_job(std::move(action));
  }

  // All are looked up before any starts, so that the first to start is the first by priority.
  void add_compiles(const std::vector<const Unit*>& units) {
    const auto missed = std::make_shared<std::set<const Unit*>>();
    Nodes look_ups;
    for (const Unit* unit : units) {
      Action action = compile_action(*unit);
      const auto found = [this, unit, missed, label = action.label](const ActionResult& result) {
        if (result.cached) {
          report_cached(label, result);
          deliver(unit->command, result);
        } else {
          missed->insert(unit);
        }
      };
      look_ups.push_back(
          graph_.add({.work = Work::find, .action = std::move(action), .then = found}));
    }
    graph_.after(look_ups, [this, missed] {
      for (const Unit* unit : *missed) {
        if (scope_.options.look_only) {
          scope_.result.missing.insert(name_of(unit->command.source));
        } else {
          add_compile(*unit);
        }
      }
    });
  }

  void add_compile(const Unit& unit) {
    const auto compile = compiles_.emplace(
        compiles_.end(), scope_, job_, unit.command, compile_action(unit),
        [this, &unit](const ActionResult& result) { deliver(unit.command, result); });
    const NodeId node = graph_.guard([compile] { compile->start(); },
                                     [this, compile](const Error& error) {
                                       if (compile->is_new_failure(error)) {
                                         fail(error);
                                       }
                                     },
                                     compile->priority());
    graph_.after({node}, [this, compile] { compiles_.erase(compile); });
  }

  void deliver(const CompileCommand& command, const ActionResult& result) {
    ++(result.cached ? scope_.result.compiles_cached : scope_.result.compiles_run);
    if (result.cost.seconds > 0) {
      scope_.result.timings[name_of(command.source)] = result.cost;
    }
    objects_.emplace(command.object, result.outputs.at(command.object));
    add_under(result_.temps, command.source, files_under(result.outputs, "temps"));
  }

  void link() {
    Nodes first;
    if (Strings argv = plan_.device_link; !argv.empty()) {
      append(argv, rules_for(job_.variant.backend).device_link_sandbox_flags());
      first.push_back(
          run(link_action("device-link", argv, job_.cmake, objects_, device_link_object),
              [this](FileSet outputs) { objects_.merge(outputs); }));
    }
    graph_.after(first, [this] {
      run(with_objects_in_a_file(
              link_action("link", plan_.link, job_.cmake, objects_, linked_library)),
          [this](const FileSet& outputs) {
            result_.library = outputs.at(std::string(linked_library));
            result_.finished = true;
          });
    });
  }

  BuildScope& scope_;
  Graph& graph_;
  const Job& job_;
  JobResult& result_;
  bool needs_hipify_ = false;
  InputFolderPtr generated_;
  CommandPlan plan_;
  std::deque<std::vector<Unit>> units_;
  std::list<Compile> compiles_;
  FileSet objects_;
};

}  // namespace

CompileResult compile_jobs(const Host& host, Strategy& strategy, const Project& project,
                           const std::vector<Job>& jobs, const CompileOptions& options) {
  BuildScope scope{.host = host,
                   .project = project,
                   .options = options,
                   .forecast = Forecast(host.reporter, options.limits.cores),
                   .headers = HeaderIndex(host.store),
                   .result = {.jobs = std::vector<JobResult>(jobs.size())}};
  std::deque<VariantPlan> plans;
  for (std::size_t i = 0; i < jobs.size(); ++i) {
    plans.emplace_back(scope, jobs[i], scope.result.jobs[i]).add_nodes();
  }
  ThreadWorkers workers;
  scope.result.timeline = run_graph(scope.graph, {.strategy = strategy,
                                                  .workers = workers,
                                                  .reporter = host.reporter,
                                                  .limits = options.limits,
                                                  .stop = host.stop});
  scope.result.seconds = workers.now();
  return std::move(scope.result);
}

}  // namespace kbuild
