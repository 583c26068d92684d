#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <list>
#include <ranges>

#include "compile/compile.hpp"
#include "compile/diagnostics.hpp"
#include "compile/source_views.hpp"
#include "compile/umbrellas.hpp"
#include "compile/units.hpp"
#include "compile/variant_actions.hpp"

namespace kbuild {
namespace {

// Adds one variant to the graph: configure, hipify, compile, link.
class VariantBuilder {
 public:
  VariantBuilder(BuildScope& scope, const Job& job, JobResult& result)
      : scope_(scope),
        graph_(scope.graph),
        planned_(job),
        without_python_(job.toolchain.without_python()),
        result_(result) {}

  void add_nodes() {
    if (!job().variant.is_compiled()) {
      result_.finished = true;
      return;
    }
    expect_tasks();
    NodeId compiles = guarded([this] { configure(); });
    if (scope_.options.dev) {
      compiles = graph_.after({compiles}, [this] { guarded([this] { settle_ops_id(); }); });
    }
    graph_.after({compiles}, [this] {
      if (result_.failure || !links()) {
        result_.finished = !result_.failure;
      } else {
        guarded([this] { link(); });
      }
    });
  }

 private:
  const Job& job() const { return renamed_ ? *renamed_ : planned_; }

  CompileName name_of(const std::string& source) const {
    return {.variant = job().variant.name, .source = source};
  }

  bool links() const { return !scope_.options.only && !scope_.options.look_only; }

  void expect_tasks() {
    std::size_t tasks = 1;
    for (const CompileGroup& group : job().cmake.groups) {
      for (const std::string& source : group.sources) {
        if (scope_.options.wants(name_of(source))) {
          tasks += job().cmake.hipify.tried_as_written.contains(source) ? 2U : 1U;
          needs_hipify_ |= group.in_hipified_tree;
        }
      }
    }
    if (links()) {
      tasks += std::ranges::any_of(job().cmake.groups, &CompileGroup::relocatable) ? 2U : 1U;
    }
    scope_.host.reporter.expect(tasks + (needs_hipify_ ? 1 : 0));
  }

  void fail(const Error& error) {
    scope_.host.reporter.error(error);
    give_up(error);
  }

  void give_up(const Error& error) {
    result_.failure = result_.failure.value_or(error.what());
    if (!scope_.options.keep_going) {
      graph_.stop();
    }
  }

  NodeId guarded(std::function<void()> body) {
    return graph_.guard(std::move(body), [this](const Error& error) { fail(error); });
  }

  Action for_this_job(Action action) const {
    const Variant& variant = job().variant;
    action.label = fmt::format("{}{}{} [{}]", action.label, variant.module.empty() ? "" : " of ",
                               variant.module, variant.name);
    action.toolchain = action.toolchain == &without_python_ ? action.toolchain : &job().toolchain;
    return action;
  }

  Action without_python(Action action) const {
    action.toolchain = &without_python_;
    return action;
  }

  Action action_of(const Unit& unit) const {
    Action action = compile_action(scope_, job(), unit);
    return for_this_job(unit.command.group->uses_python ? std::move(action)
                                                        : without_python(std::move(action)));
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
                                      rules_for(job().variant.backend));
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
    run(configure_action(job().cmake, job().toolchain), [this](const FileSet& outputs) {
      graph_.compute([this, outputs] { return read_plan(job().cmake, outputs); },
                     [this](CommandPlan plan) {
                       plan_ = std::move(plan);
                       add_units(std::nullopt);
                       if (needs_hipify_) {
                         run(without_python(hipify_action(job().cmake, plan_)),
                             [this](const FileSet& converted) {
                               add_units(files_under(converted, hipified_folder));
                             });
                       }
                     });
    });
  }

  void add_units(const std::optional<FileSet>& converted) {
    const auto plan = [this, converted] {
      return plan_units(scope_, job(), plan_.compiles, converted);
    };
    graph_.compute(plan, [this](std::vector<Unit> units) {
      add_trials_and_compiles(units_.emplace_back(std::move(units)));
    });
  }

  void add_trial(Unit& unit) {
    const Action trial = trial_action(scope_, job(), unit);
    if (!scope_.options.dev) {
      run(trial, [this, &unit](const FileSet& outputs) { take_verdict(scope_, outputs, unit); });
      return;
    }
    const Action kept = for_this_job(kept_verdict(trial, unit));
    const auto take_or_try = [this, &unit, trial, kept](const ActionResult& found) {
      if (found.cached) {
        report_cached(kept.label, found);
        take_verdict(scope_, found.outputs, unit);
        return;
      }
      run(trial, [this, &unit, kept](const FileSet& outputs) {
        unproven_verdicts_[unit.command.source] = {
            .work = Work::record, .action = kept, .result = {.outputs = outputs}};
        take_verdict(scope_, outputs, unit);
      });
    };
    graph_.add({.work = Work::find, .action = kept, .then = take_or_try});
  }

  void add_trials_and_compiles(std::vector<Unit>& units) {
    std::vector<Unit*> settled;
    Nodes trials;
    for (Unit& unit : units) {
      if (unit.command.trial.empty()) {
        settled.push_back(&unit);
        continue;
      }
      trials.push_back(guarded([this, &unit] { add_trial(unit); }));
      graph_.after({trials.back()}, [this, &unit] {
        if (unit.command.trial.empty()) {
          add_compiles({&unit});
        }
      });
    }
    add_compiles(settled);
    graph_.after(trials, [this, &units] { require_agreement_on_headers(scope_, job(), units); });
  }

  // An object of a --dev build depends on earlier ones, so its id covers the objects too. The
  // sources that need the id itself wait for that.
  void settle_ops_id() {
    if (result_.failure) {
      return;
    }
    KeyHasher key("dev id 1");
    key.add("planned", planned_.cmake.ops_id);
    hash_files(key, objects_);
    std::string id = planned_.cmake.ops_id;
    id.replace(id.size() - id_digits, id_digits, key.finish().hex(), 0, id_digits);
    Job& renamed = renamed_.emplace(planned_);
    set_ops_id(scope_.project, renamed.variant, id, renamed.cmake);
    result_.renamed = renamed.cmake;
    const auto generated =
        std::make_shared<InputFolder>(generated_folder(), renamed.cmake.generated);
    for (Unit* unit : awaiting_id_) {
      unit->generated = generated;
    }
    add_compiles(std::exchange(awaiting_id_, {}));
  }

  // All are looked up before any starts, so that the first to start is the first by priority.
  void add_compiles(const std::vector<Unit*>& units) {
    const auto missed = std::make_shared<std::set<const Unit*>>();
    Nodes look_ups;
    for (Unit* unit : units) {
      if (scope_.options.dev && !renamed_ &&
          job().cmake.id_users.compiled_in.contains(unit->command.source)) {
        awaiting_id_.push_back(unit);
        continue;
      }
      Action action = action_of(*unit);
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

  // Within one build, equal keys also mean equal files.
  void add_compile(const Unit& unit) {
    Action action = action_of(unit);
    if (!job().variant.target.python || unit.command.group->uses_python) {
      start_compile(unit, std::move(action), nullptr);
      return;
    }
    const auto [entry, is_first] = scope_.common_compiles.try_emplace(action.key());
    CommonCompile& common = entry->second;
    if (is_first) {
      common.node = start_compile(unit, std::move(action), &common);
      return;
    }
    graph_.after({common.node}, [this, &unit, &common, label = action.label] {
      if (!common.result) {
        give_up(Error(label + " failed for another Python"));
        return;
      }
      report_cached(label, *common.result);
      deliver(unit.command, *common.result);
    });
  }

  NodeId start_compile(const Unit& unit, Action action, CommonCompile* common) {
    const Continuation done = [this, &unit, common](const ActionResult& result) {
      if (common != nullptr) {
        common->result = {.outputs = result.outputs, .cost = result.cost};
        common->result->cached = true;
      }
      deliver(unit.command, result);
    };
    const auto compile =
        compiles_.emplace(compiles_.end(), scope_, job(), unit.command, std::move(action), done);
    if (unit.sees_all && !scope_.options.whole_project) {
      compile->explain(
          "it sees every listed file, since a flag or a file that it may include can reach one "
          "without spelling its name");
    }
    const auto wider = std::make_shared<std::optional<Action>>();
    const NodeId node =
        graph_.guard([compile] { compile->start(); },
                     [this, compile, wider](const Error& error) {
                       *wider = *wider ? *wider : with_missing_files(compile->whole_call(), error);
                       if (!*wider) {
                         compile->is_new_failure(error) ? fail(error) : give_up(error);
                       }
                     },
                     compile->priority());
    return graph_.after({node}, [=, this, &unit] {
      compiles_.erase(compile);
      if (*wider) {
        graph_.add({.work = Work::find,
                    .action = **wider,
                    .then = [=, this, &unit](const ActionResult& found) {
                      if (found.cached) {
                        report_cached((*wider)->label, found);
                        done(found);
                      } else {
                        start_compile(unit, **wider, common);
                      }
                    }});
      }
    });
  }

  void deliver(const CompileCommand& command, const ActionResult& result) {
    ++(result.cached ? scope_.result.compiles_cached : scope_.result.compiles_run);
    if (result.cost.seconds > 0) {
      scope_.result.timings[name_of(command.source)] = result.cost;
    }
    // The advice sends authors to --explain, by when their sources are in the cache.
    if (scope_.options.explain && may_have_read_umbrella(result.cost)) {
      scope_.first_compiles.try_emplace(command.source, result.cost.seconds, &job());
    }
    if (auto verdict = unproven_verdicts_.extract(command.source)) {
      graph_.add(std::move(verdict.mapped()));
    }
    objects_.emplace(command.object, result.outputs.at(command.object));
    add_under(result_.temps, command.source, files_under(result.outputs, "temps"));
  }

  void link() {
    Nodes first;
    if (Strings argv = plan_.device_link; !argv.empty()) {
      append(argv, rules_for(job().variant.backend).device_link_sandbox_flags());
      first.push_back(
          run(link_action("device-link", argv, job().cmake, objects_, device_link_object),
              [this](FileSet outputs) { objects_.merge(outputs); }));
    }
    graph_.after(first, [this] { link_objects(); });
  }

  void link_objects() {
    const Action whole = with_objects_in_a_file(
        link_action("link", plan_.link, job().cmake, objects_, linked_library));
    const auto keep = [this](const FileSet& outputs) {
      result_.library = outputs.at(std::string(linked_library));
      result_.finished = true;
    };
    const auto bare = scope_.options.dev ? without_vendor_script(whole) : std::nullopt;
    if (!bare) {
      run(whole, keep);
      return;
    }
    const Action action = for_this_job(*bare);
    const auto keep_or_link_again = [=, this, label = action.label](const ActionResult& result) {
      if (!result.succeeded() ||
          may_call_vendor_library(result.outputs.begin()->second, job().variant.backend)) {
        run(whole, keep);
        return;
      }
      Activity(scope_.host.reporter, label)
          .finish(result.cached ? Outcome::cached : Outcome::done,
                  with_user_paths(result.printed, scope_.project));
      keep(result.outputs);
    };
    graph_.add({.work = Work::run, .action = action, .then = keep_or_link_again});
  }

  BuildScope& scope_;
  Graph& graph_;
  const Job& planned_;
  Toolchain without_python_;
  std::optional<Job> renamed_;
  std::vector<Unit*> awaiting_id_;
  JobResult& result_;
  bool needs_hipify_ = false;
  CommandPlan plan_;
  std::deque<std::vector<Unit>> units_;
  std::list<Compile> compiles_;
  std::map<std::string, GraphNode> unproven_verdicts_;  // A typo can sway a trial.
  FileSet objects_;
};

// One line, on the slowest of the sources that were new, so that it does not come with each build.
// --explain says all, and of more sources.
void advise_on_includes(const BuildScope& scope) {
  constexpr std::size_t most_sources = 3;
  std::multimap<double, std::string, std::greater<>> by_time;
  for (const auto& [source, compile] : scope.first_compiles) {
    by_time.emplace(compile.first, source);
  }
  for (const auto& [seconds, source] : by_time | std::views::take(most_sources)) {
    const Job& job = *scope.first_compiles.at(source).second;
    const auto advice = umbrella_advice(scope.host.store, job, source);
    if (!advice) {
      continue;
    }
    const std::string text = fmt::format(
        "{} took {:.0f} s, and {}", with_user_paths(sources_folder() + "/" + source, scope.project),
        seconds, *advice);
    if (!scope.options.explain) {
      scope.host.reporter.notice(split(text, "\n").front() + "; --explain says more");
      return;
    }
    scope.host.reporter.notice(text);
  }
}

}  // namespace

CompileResult compile_jobs(const Host& host, Strategy& strategy, const Project& project,
                           const std::vector<Job>& jobs, const CompileOptions& options) {
  BuildScope scope{.host = host,
                   .project = project,
                   .jobs = jobs,
                   .options = options,
                   .forecast = Forecast(host.reporter, options.limits.cores),
                   .headers = HeaderIndex(host.store, host.cache.root(), host.stop),
                   .result = {.jobs = std::vector<JobResult>(jobs.size())}};
  std::deque<VariantBuilder> plans;
  for (std::size_t i = 0; i < jobs.size(); ++i) {
    plans.emplace_back(scope, jobs[i], scope.result.jobs[i]).add_nodes();
  }
  ThreadWorkers workers(strategy.parallel_look_ups());
  scope.result.timeline = run_graph(scope.graph, {.strategy = strategy,
                                                  .workers = workers,
                                                  .reporter = host.reporter,
                                                  .limits = options.limits,
                                                  .stop = host.stop});
  scope.result.seconds = workers.now();
  if (!options.dev || options.explain) {
    advise_on_includes(scope);
  }
  return std::move(scope.result);
}

}  // namespace kbuild
