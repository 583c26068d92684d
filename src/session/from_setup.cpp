#include "session/from_setup.hpp"

#include <fmt/format.h>

#include "session/output_file.hpp"
#include "toolchain/fetch.hpp"
#include "toolchain/toolchain.hpp"
#include "variant/selection.hpp"

namespace kbuild {
namespace {

SetupScript script_of(const FromSetupRequest& request, const fs::path& folder,
                      const fs::path& file) {
  if (!fs::is_regular_file(file)) {
    throw Error(fmt::format("{} does not exist", file.string()),
                {.hint = "give --from the project's setup.py"});
  }
  SetupScript script{.root = fs::canonical(folder), .seconds = request.seconds};
  script.path = fs::canonical(file).lexically_relative(script.root);
  if (!stays_inside(script.path) || !script.path.ends_with(".py")) {
    throw UsageError(
        fmt::format("{} is not a Python script within {}", file.string(), folder.string()),
        {.hint = "give --from the project's setup.py"});
  }
  for (const std::string& setting : request.variables) {
    const std::size_t equals = setting.find('=');
    if (equals == 0 || equals == std::string::npos) {
      throw UsageError(fmt::format("'{}' is not NAME=VALUE", setting));
    }
    script.variables[setting.substr(0, equals)] = setting.substr(equals + 1);
  }
  return script;
}

void require_no_spec(const fs::path& folder, bool overwrite) {
  for (const std::string& name : spec_files_in(folder)) {
    if (!overwrite || name != "build.toml") {
      throw Error(
          fmt::format("{} exists", (folder / name).lexically_normal().string()),
          {.hint = name == "build.toml" ? "pass --overwrite to replace it" : "remove it first"});
    }
  }
}

// Oldest first.
std::vector<Target> default_rows(const Catalog& catalog, Backend backend) {
  std::vector<Target> rows = catalog.targets;
  std::erase_if(rows, [&](const Target& row) {
    return row.compute.backend != backend || !is_default(row, catalog);
  });
  if (rows.empty()) {
    throw UsageError(fmt::format("kbuild compiles no extension for {}", backend_name(backend)),
                     {.hint = "choose from cpu, cuda and rocm"});
  }
  return rows;
}

// A toolkit leaves out the architectures that it lacks, so those may differ.
Json without_archs(const SetupRun& run) {
  Json modules = run.record.value("modules", Json::object());
  for (Json& module : modules) {
    module.erase("archs");
  }
  return modules;
}

// The newest row gives the spec, and the oldest shows whether that holds for all.
SetupRun run_for(const Host& host, const SetupScript& script, const Catalog& catalog,
                 Backend backend) {
  const std::vector<Target> rows = default_rows(catalog, backend);
  SetupRun run = run_setup_script(host, script, rows.back(), catalog);
  if (!run.failure && run.record.at("modules").empty()) {
    Strings reasons;
    std::ranges::transform(run.gaps, std::back_inserter(reasons), &Gap::what);
    if (const Strings variables = run.record.at("variables"); !variables.empty()) {
      reasons.push_back("it reads these variables: " + join(variables, ", "));
    }
    run.failure =
        Error(fmt::format("{} builds no extension for {}", script.path, backend_name(backend)),
              {.detail = join(reasons, "\n"),
               .hint = "if a switch turns its extensions on, set it with --env NAME=VALUE"});
  }
  if (!run.failure &&
      without_archs(run_setup_script(host, script, rows.front(), catalog)) != without_archs(run)) {
    run.gaps.push_back(
        {.what = fmt::format("setup.py does otherwise for {} than for {}, which the spec follows",
                             rows.front().name(), rows.back().name()),
         .remedy = "set minver in [torch-extension] or [general.cuda], or move the test into the "
                   "sources"});
  }
  return run;
}

void note_leftovers(const SetupScript& script, WrittenSpec& spec) {
  for (const std::string& path : list_project_files(script.root, generated_sources_folder)) {
    if (!spec.files.contains(path)) {
      spec.gaps.push_back({.what = path + " is no longer generated",
                           .remedy = "delete it, or it hides the project's own file"});
    }
  }
}

WrittenSpec record_spec(const Host& host, const SetupScript& script,
                        const FromSetupRequest& request, FromSetupOutcome& outcome) {
  const Catalog catalog = builtin_catalog();
  const bool is_chosen = !request.backends.empty();
  std::vector<SetupRun> runs;
  std::vector<Error> failures;
  Gaps gaps;
  for (const Backend backend :
       is_chosen ? request.backends : std::vector{Backend::cuda, Backend::rocm, Backend::cpu}) {
    SetupRun run = run_for(host, script, catalog, backend);
    if (run.failure && is_chosen) {
      throw Error(*run.failure);
    }
    if (run.failure && backend == Backend::cpu && !runs.empty()) {
      // Most extensions are for GPUs alone.
      host.reporter.notice(fmt::format("there is no CPU variant, since {}", run.failure->what()));
    } else if (run.failure) {
      failures.push_back(*run.failure);
      gaps.push_back(
          {.what = run.failure->what(),
           .remedy = fmt::format("the spec leaves that backend out; `--backends {}` shows more",
                                 backend_name(backend))});
    } else if (!is_chosen && backend == Backend::rocm && is_for_cuda_alone(script, run)) {
      gaps.push_back(
          {.what = "the sources have assembly for NVIDIA's GPUs, and no word of ROCm",
           .remedy = "the spec leaves that backend out; `--backends cuda rocm` keeps it"});
    } else {
      outcome.backends.push_back(backend_name(backend));
      append_missing(outcome.variables, run.record.at("variables").get<Strings>());
      runs.push_back(std::move(run));
    }
  }
  if (runs.empty()) {
    throw Error(failures.front());
  }
  WrittenSpec spec = spec_from_runs(script, runs, request.choices, catalog);
  append(spec.gaps, gaps);
  return spec;
}

}  // namespace

FromSetupOutcome init_from_setup(const Host& host, const FromSetupRequest& request) {
  const Phase phase(host.reporter, "running setup.py");
  const fs::path file =
      fs::is_directory(request.script) ? request.script / "setup.py" : request.script;
  FromSetupOutcome outcome{.folder = request.folder.empty()
                                         ? (file.parent_path() / ".").lexically_normal()
                                         : request.folder};
  const SetupScript script = script_of(request, outcome.folder, file);
  require_no_spec(outcome.folder, request.overwrite);
  host.runner.require_fit_for(script.path);
  fetch_layers(host, {LayerResolver().resolve("base")}, false);
  try {
    outcome.spec = record_spec(host, script, request, outcome);
  } catch (const Json::exception& error) {
    throw Error(fmt::format("{} gives setup() values that kbuild cannot read", script.path),
                {.detail = error.what(), .hint = "write the spec by hand"});
  }
  read_spec(parse_toml(
      {.path = "the new build.toml", .text = outcome.spec.files.at("build.toml").read()}));
  note_leftovers(script, outcome.spec);
  write_new_files(outcome.spec.files, outcome.folder, request.overwrite, "--overwrite");
  std::ranges::sort(outcome.variables);
  return outcome;
}

}  // namespace kbuild
