#include "compile/units.hpp"

#include <fmt/format.h>

#include "compile/diagnostics.hpp"
#include "compile/source_views.hpp"
#include "compile/variant_actions.hpp"
#include "support/cxx_tokens.hpp"
#include "support/resources.hpp"

namespace kbuild {
namespace {

std::string shown(const BuildScope& scope, const std::string& path) {
  return with_user_paths(sources_folder() + "/" + path, scope.project);
}

// Hipify makes no difference to one that names both compilers.
Strings tests_in(const std::string& text) {
  Strings tests;
  for (const auto& [start, end, keyword, operand] : directives_in(text)) {
    if (keyword.starts_with("if") || keyword.starts_with("elif")) {
      const bool names_both =
          operand.find("CC__") != operand.rfind("CC__") && operand.contains("__HIPCC__");
      tests.push_back(names_both ? "" : operand);
    } else if (keyword == "define" &&
               std::ranges::any_of(cxx_tokens(operand), [](const Token& one) {
                 return is_one_of(one.text, {"__CUDACC__", "USE_CUDA", "CUDA_VERSION"});
               })) {
      tests.push_back(operand);
    }
  }
  return tests;
}

std::string file_of(const std::string& place) { return place.substr(0, place.rfind(':')); }

std::string line_at(const Job& job, const std::string& place) {
  const Strings lines = split(job.cmake.sources.at(file_of(place)).read(), "\n", Empty::keep);
  const std::size_t index = std::stoul(place.substr(place.rfind(':') + 1)) - 1;
  return index < lines.size() ? lines[index] : "";
}

}  // namespace

std::vector<Unit> plan_units(BuildScope& scope, const Job& job,
                             const std::vector<CompileCommand>& commands,
                             std::optional<FileSet> converted) {
  const auto generated = std::make_shared<InputFolder>(generated_folder(), job.cmake.generated);
  SourceViews as_written(sources_folder(), *job.cmake.includes, job.toolchain, scope.headers);
  std::optional<IncludeGraph> graph;
  std::optional<SourceViews> hipified;
  if (converted) {
    converted->insert(job.cmake.sources.begin(), job.cmake.sources.end());
    graph.emplace(std::move(*converted), job.cmake.includes.get());
    hipified.emplace(hipified_sources_folder(), *graph, job.toolchain, scope.headers);
  }
  std::vector<Unit> units;
  for (const CompileCommand& command : commands) {
    const auto view = [&](SourceViews& views) {
      return scope.options.whole_project ? views.whole()
                                         : views.view_for(*command.group, command.source);
    };
    if (command.hipified == hipified.has_value() &&
        scope.options.wants({.variant = job.variant.name, .source = command.source})) {
      units.push_back({.command = command,
                       .generated = generated,
                       .as_written = view(as_written),
                       .converted = hipified ? view(*hipified) : nullptr});
      units.back().sees_all = units.back().as_written == as_written.whole();
    }
  }
  return units;
}

Action compile_action(const BuildScope& scope, const Job& job, const Unit& unit) {
  const CompileCommand& command = unit.command;
  Action action{.label = "compile " + shown(scope, command.source),
                .step = "compile",
                .argv = command.argv,
                .inputs = {command.hipified ? unit.converted : unit.as_written, unit.generated},
                .outputs = {command.object},
                .family = backend_name(job.variant.backend) + " " + command.group->name};
  const BackendRules& rules =
      command.group->archs.empty() ? cpu_rules() : rules_for(job.variant.backend);
  append(action.argv, rules.sandbox_flags(job.variant.target.compute, command.object));
  if (FileSet files = rules.sandbox_files(); !files.empty()) {
    action.inputs.push_back(
        std::make_shared<InputFolder>(std::string(sandbox_folder), std::move(files)));
  }
  if (contains(command.argv, fmt::format("{}/cmake/relative_ptx.py", project_folder))) {
    action.inputs.push_back(scripts_for(job.cmake));
  }
  if (scope.options.keep_temps) {
    append(action.argv, rules.keep_temps_flags());
    action.temp_extensions = {".ptx", ".cubin", ".s"};
  } else if (!scope.options.whole_calls) {
    action.speedups = speedups_digest();
    const std::size_t threads = std::min(command.group->archs.size(), scope.options.limits.cores);
    action.thread_flags = rules.thread_flags(threads);
    action.threads = action.thread_flags.empty() ? 1 : threads;
  }
  if (scope.options.dev) {
    action.speedups += action.speedups.empty() ? "" : " dev";
    action.caching = Caching::local;
  }
  return action;
}

Action trial_action(const BuildScope& scope, const Job& job, const Unit& unit) {
  const std::string& source = unit.command.source;
  return {.label = fmt::format("try {} without hipify", shown(scope, source)),
          .step = "portability",
          .argv = unit.command.trial,
          .inputs = {unit.as_written, unit.converted, unit.generated,
                     scripts_for(job.cmake, {{"tried_as_written", {source}}})},
          .outputs = {verdict_file}};
}

Action kept_verdict(const Action& trial, const Unit& unit) {
  KeyHasher key("verdict");
  bool has_changed_test = false;
  for (const auto* file : unit.as_written->selection().files) {
    const Blob* converted = unit.converted->find(file->first);
    const std::string text = with_regular_line_ends(file->second.read());
    const std::string copy =
        converted != nullptr ? with_regular_line_ends(converted->read()) : text;
    has_changed_test |= tests_in(text) != tests_in(copy);
    const Strings converted_lines = split(copy, "\n");
    const std::set<std::string_view> unchanged(converted_lines.begin(), converted_lines.end());
    for (const std::string& line : split(text, "\n")) {
      if (!unchanged.contains(line) || (trim(line).starts_with('#') && !line.contains("unroll"))) {
        key.add(file->first, line);
      }
    }
  }
  // The verdict then turns on whether each reading compiles, which any line may decide.
  if (has_changed_test) {
    for (const auto* file : unit.as_written->selection().files) {
      key.add(file->first, file->second.read());
    }
  }
  Action entry = trial;
  entry.speedups = "dev verdict " + key.add("code", speedups_digest()).finish().hex();
  entry.caching = Caching::local;
  return entry;
}

void take_verdict(const BuildScope& scope, const FileSet& outputs, Unit& unit) {
  unit.command.trial.clear();
  const Strings lines = split(outputs.at(verdict_file).read(), "\n");
  if (lines.at(0) == "portable") {
    skip_hipify(unit.command);
    unit.partings.assign(lines.begin() + 1, lines.end());
  } else if (lines.size() > 1) {
    scope.host.reporter.warning(fmt::format(
        "{}: hipify changes this test, and {} compiles either way; it is converted. Give the "
        "test a branch for ROCm to compile it as written",
        shown(scope, lines[1]), shown(scope, unit.command.source)));
  }
}

void require_agreement_on_headers(const BuildScope& scope, const Job& job,
                                  const std::vector<Unit>& units) {
  for (const Unit& portable : units) {
    for (const std::string& place : portable.partings) {
      // The host's compiler takes __CUDACC__ and __HIPCC__ alike.
      const bool is_read_on_host = !line_at(job, place).contains("__CUDACC__");
      const auto converted = std::ranges::find_if(units, [&](const Unit& unit) {
        const CompileCommand& command = unit.command;
        return command.hipified && (is_read_on_host || !command.group->archs.empty()) &&
               job.cmake.includes->files_seen_from({command.source}, command.group->flags)
                   .contains(file_of(place));
      });
      if (converted != units.end()) {
        throw Error(
            fmt::format(
                "{}: hipify changes this test, so {}, which needs converting, and {}, which "
                "compiles only as written, would disagree about the header",
                shown(scope, place), shown(scope, converted->command.source),
                shown(scope, portable.command.source)),
            {.hint = "give the test a branch for ROCm, such as `#elif defined(__HIPCC__)`, or let "
                     "ROCm pass it, as with `|| defined(__HIPCC__)`"});
      }
    }
  }
}

}  // namespace kbuild
