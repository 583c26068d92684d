#include "compile/compile.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "compile/diagnostics.hpp"
#include "compile/speedups.hpp"
#include "compile/umbrellas.hpp"
#include "exec/strategy.hpp"

namespace kbuild {
namespace {

constexpr double guessed_seconds_per_pass = 20;

// Only the drivers in the catalog are known to list their steps truly.
bool has_known_driver(const Job& job) {
  const Target& target = job.variant.target;
  return (target.is_from_project || target.exercised != Exercised::never) &&
         std::ranges::none_of(job.toolchain.layers, [&](const LayerPtr& layer) {
           return layer->name == target.compute.sdk_layer && layer->packages.empty();
         });
}

fs::path history_file_of(const BuildScope& scope, const Job& job, const std::string& source) {
  return scope.host.cache.root() / "history" /
         KeyHasher(scope.options.dev ? "dev history 1" : "history 1")
             .add_all("of",
                      {scope.project.spec.name, job.variant.name + job.variant.module, source})
             .finish()
             .hex();
}

}  // namespace

Compile::Compile(BuildScope& scope, const Job& job, const CompileCommand& command,
                 Action whole_call, Continuation deliver)
    : scope_(scope),
      job_(job),
      command_(command),
      whole_call_(std::move(whole_call)),
      deliver_(std::move(deliver)),
      history_file_(history_file_of(scope, job, command.source)),
      previous_(CompileHistory::load(history_file_)),
      history_(previous_.value_or(CompileHistory{})) {
  const auto recorded =
      scope.options.recorded.find({.variant = job.variant.name, .source = command.source});
  if (!previous_ && recorded != scope.options.recorded.end()) {
    history_.cost = recorded->second;
  }
  if (history_.cost.seconds > 0) {
    progress_.expected = history_.cost.seconds;
  }
  scope.forecast.add(progress_);

  const CompileGroup& group = *command.group;
  const bool is_binding = group.components.front() == scope.project.spec.binding.name;
  const double guess = guessed_seconds_per_pass * static_cast<double>(group.archs.size() + 1);
  const bool is_edited =
      previous_ &&
      std::ranges::any_of(previous_->changed_files(whole_call_), [](const std::string& path) {
        return !path.starts_with(generated_folder());
      });
  using enum Priority::Stage;
  // A --dev build has one variant, and a GPU source's host steps are its longest chain.
  const Priority::Stage usual = is_binding && !scope.options.dev ? binding : kernel;
  const Priority::Stage edited = is_binding ? edited_binding : edited_kernel;
  priority_ = {.stage = is_edited ? edited : usual,
               .expected_seconds = std::llround(progress_.expected.value_or(guess)),
               .earliness = -++scope.compiles_planned};
}

void Compile::explain(const std::string& text) const {
  if (scope_.options.explain) {
    scope_.host.reporter.notice(fmt::format("{}: {}", whole_call_.label, text));
  }
}

void Compile::explain_miss() const {
  const Strings changes = previous_ ? previous_->changes(whole_call_) : Strings{};
  if (!scope_.options.reads_cache) {
    explain("the cache is not read");
  } else if (!previous_) {
    explain("it has not been compiled with this cache");
  } else if (changes.empty()) {
    explain("its cache entry is gone or damaged");
  } else {
    const std::string text =
        replace_all(join(changes, "; "), generated_folder() + "/ops_id.h", "the ops id");
    explain("changed since its last compile: " + with_user_paths(text, scope_.project));
  }
}

void Compile::start() {
  if (scope_.options.explain) {
    explain_miss();
  }
  const CompileGroup& group = *command_.group;
  if (whole_call_.speedups.empty()) {
    if (!scope_.options.whole_calls) {
      explain("it gets no speed-up, because of --keep-temps");
    }
  } else if (group.language == Language::cxx) {
    note_preamble(*this);
    method_ = scope_.options.dev ? with_pruned_headers(*this) : nullptr;
    method_ = method_ ? std::move(method_) : with_precompiled_header(*this);
    method_ = method_ ? std::move(method_) : shared_between_variants(*this);
  } else if (is_gpu_language(group.language) && (group.relocatable || !has_known_driver(job_))) {
    explain(group.relocatable
                ? "it runs in one call, because its device code is relocatable"
                : "it runs in one call, because its SDK's steps have never been tried");
    note(Speedup::whole);
  } else if (is_gpu_language(group.language)) {
    method_ = scope_.options.dev ? for_development(*this) : in_driver_steps(*this);
  }
  if (method_) {
    method_->add_nodes();
  } else {
    run_whole();
  }
}

void Compile::show_as_running() {
  if (!activity_) {
    activity_.emplace(scope_.host.reporter, whole_call_.label);
  }
}

Action Compile::step(const std::string& name, Strings argv, Strings outputs) const {
  return {.label = fmt::format("{}: {}", whole_call_.label, name),
          .step = name,
          .argv = std::move(argv),
          .toolchain = whole_call_.toolchain,
          .inputs = whole_call_.inputs,
          .outputs = std::move(outputs),
          .speedups = whole_call_.speedups,
          .caching = whole_call_.caching,
          .family = whole_call_.family};
}

NodeId Compile::attempt(Action step, Continuation then) {
  return add_action(std::move(step), std::move(then), Work::run);
}

NodeId Compile::deferred(Nodes after, std::function<void()> body) {
  return graph().after(std::move(after), std::move(body),
                       priority_.deferred(scope_.options.limits.cores));
}

void Compile::list_steps(const std::string& flag, const std::string& from_file,
                         std::function<void(const Strings&)> then) {
  Action action = step("list-steps", whole_call_.argv, {});
  // A command that opens no file at all would count as having read every input.
  action.tmp_files.emplace("listing", Blob(flag));
  action.argv.push_back(from_file + in_tmp("listing"));
  attempt(action, [then = std::move(then)](const ActionResult& result) {
    if (!result.succeeded()) {
      throw NotUnderstood("the driver does not list its steps");
    }
    then(split(result.printed, "\n"));
  });
}

NodeId Compile::add_action(Action action, Continuation then, Work work) {
  if (history_.cost.peaks.contains(action.step)) {
    action.known_peak = history_.cost.peaks.at(action.step);
  }
  return scope_.graph.add({.work = work,
                           .action = std::move(action),
                           .on_start = [this] { show_as_running(); },
                           .then =
                               [this, then = std::move(then)](const ActionResult& result) {
                                 cost_.add(result.cost);
                                 scope_.forecast.spend(progress_, result.cost.seconds);
                                 read_.insert(result.read.begin(), result.read.end());
                                 then(result);
                               }});
}

void Compile::accept(const ActionResult& result) {
  if (!result.succeeded()) {
    throw action_failure(whole_call_, result, scope_.project, rules_for(job_.variant.backend));
  }
  print(result.printed);
}

void Compile::announce(const Error& error) {
  if (is_new_failure(error)) {
    scope_.host.reporter.error(error);
  }
}

void Compile::require_shortened_success(const ActionResult& result, const std::string& reason) {
  if (result.succeeded()) {
    return;
  }
  // The real text would need still more memory.
  if (was_killed(result)) {
    accept(result);
  }
  // These may well be about what the text lacks, and so may a warning that counts as an error.
  constexpr const char* doubtful = R"(.*(literal operator|but not defined|\[-Werror|-D:).*)";
  if (blames_the_project(result.printed) && !match(first_error(result.printed), doubtful)) {
    announce(action_failure(whole_call_, result, scope_.project, rules_for(job_.variant.backend)));
  }
  const std::string line = with_user_paths(first_error(result.printed), scope_.project);
  throw Unprovable(line.empty() ? reason : fmt::format("{} ({})", reason, line));
}

void Compile::doubt_if(bool is_shortened, std::function<void()> body, std::function<void()> doubt) {
  graph().guard(std::move(body),
                [this, is_shortened, doubt = std::move(doubt)](const Error& error) {
                  if (!is_shortened) {
                    throw;  // Handlers run inside the catch block of their error.
                  }
                  announce(error);
                  doubt();
                });
}

bool Compile::is_new_failure(const Error& error) {
  const std::size_t known = error_lines_.size();
  bool names_errors = false;
  for (const std::string& line : split(error.parts().detail, "\n")) {
    if (line.contains("error") && line.contains(':') && !line.starts_with("$ ")) {
      names_errors = true;
      // In preprocessed text, macros have moved the columns.
      error_lines_.insert(
          join(match(line, "([^ ]*:[0-9]+):[0-9]+(: .*)").value_or(Strings{line}), ""));
    }
  }
  if (!names_errors) {
    error_lines_.insert(error.what());
  }
  return error_lines_.size() > known;
}

void Compile::run_whole() {
  // It has been looked up already.
  add_action(
      whole_call_,
      [this](const ActionResult& result) {
        accept(result);
        finish(result.outputs);
      },
      Work::execute);
}

void Compile::finish_steps(const FileSet& outputs) {
  scope_.graph.add({.work = Work::record, .action = whole_call_, .result = finish(outputs)});
}

ActionResult Compile::finish(const FileSet& outputs) {
  if (!error_lines_.empty()) {
    scope_.host.reporter.notice(
        whole_call_.label + ": that error came only from shortened text; the real text compiles");
  }
  history_.read.clear();
  for (const std::string& path : read_) {
    // A step may also read a precompiled header, whose own inputs are in this list.
    if (const auto digest = whole_call_.digest_of(path)) {
      history_.read.emplace(path, digest->hex());
    }
  }
  if (!previous_ && may_have_read_umbrella(cost_)) {
    scope_.first_compiles.try_emplace(command_.source, cost_.seconds, &job_);
  }
  history_.key_parts = whole_call_.key_parts();
  history_.argv = whole_call_.argv;
  cost_.peaks.merge(history_.cost.peaks);
  history_.cost = cost_;
  history_.save(history_file_);

  const ActionResult result{.printed = join(printed_, ""),
                            .outputs = outputs,
                            .read = keys_of(history_.read),
                            .cost = cost_};
  scope_.forecast.finish(progress_);
  for (const Speedup speedup : speedups_) {
    ++scope_.result.speedups[speedup];
  }
  show_as_running();
  activity_->finish(Outcome::done, with_user_paths(result.printed, scope_.project));
  deliver_(result);
  return result;
}

}  // namespace kbuild
