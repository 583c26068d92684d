#include "build.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "audit/registrations.hpp"
#include "commands.hpp"
#include "engine/output_folder.hpp"
#include "engine/variant_tree.hpp"
#include "support/scheduler.hpp"

namespace kbuild {
namespace {

std::size_t job_count(const BuildArguments& arguments) {
  if (arguments.jobs > 0) {
    return arguments.jobs;
  }
  return arguments.nix_cores > 0
             ? arguments.nix_cores * std::max<std::size_t>(arguments.nix_jobs, 1)
             : available_cores();
}

Json variant_entry(const std::string& name, Backend backend, std::string_view status) {
  return {
      {"name", name}, {"backend", backend_name(backend)}, {"status", status}, {"path", nullptr}};
}

int run_build(const Context& context, const BuildArguments& arguments) {
  Workspace workspace = open_project(context, arguments.project);
  const BuildReport report = build_workspace(context, workspace, arguments);
  context.print(report.json, report.text);
  return report.succeeded ? 0 : 1;
}

}  // namespace

void BuildArguments::add_nix_options(CommandLine& command) {
  command.count("--max-jobs", nix_jobs, "As in kernel-builder; times --cores, it gives --jobs");
  command.count("--cores", nix_cores, "As in kernel-builder");
  command.flag("-L,--print-build-logs", nix_logs, "Has no effect: compiler output is always shown");
}

void BuildArguments::add_to(CommandLine& command) {
  project.add_selection(command);
  project.add_compile_options(command);
  project.add_fetch_options(command);
  command.option("-o,--out", "FOLDER", out, "Where the variants go (default: DIR/build)");
  command.count("-j,--jobs", jobs, "Compiles at a time (default: one for each core)");
  command.flag("-k,--keep-going", keep_going, "After a failure, finish and keep all else");
  command.flag("--no-cache", no_cache, "Compile everything again");
  command.flag("--keep-temps", keep_temps, "Keep PTX, cubins and assembly in <out>/temps");
  add_identity_options(command);
  add_nix_options(command);
}

void BuildArguments::add_identity_options(CommandLine& command) {
  command.option("--unique-id", "ID", project.unique_id,
                 "End the ops id in this, not in the inputs' hash");
  command.option("--kernel-sha", "COMMIT", kernel_sha,
                 "Record this commit, for sources outside git");
  command.flag("--kernel-dirty", kernel_dirty,
               "With --kernel-sha: record that the sources differ from it");
}

std::optional<GitState> BuildArguments::given_git_state() const {
  if (kernel_sha.empty() && !kernel_dirty) {
    return std::nullopt;
  }
  if (!match(kernel_sha, "[0-9a-f]{40}|[0-9a-f]{64}")) {
    throw UsageError("--kernel-sha must give a whole commit id",
                     {.hint = "`git rev-parse HEAD` prints one"});
  }
  return GitState{.commit = kernel_sha, .dirty = kernel_dirty};
}

fs::path BuildArguments::out_folder() const {
  return (out.empty() ? fs::path(project.folder) / "build" : fs::path(out)).lexically_normal();
}

BuildReport build_workspace(const Context& context, Workspace& workspace,
                            const BuildArguments& arguments) {
  const Project& project = workspace.project;
  Reporter& reporter = context.host.reporter;
  const fs::path out = arguments.out_folder();
  const OutputFolder output(project, out, arguments.out.empty());
  resolve_toolchains(workspace, arguments.project);
  generate_projects(context, workspace, arguments.project);
  const auto git = arguments.given_git_state().or_else(
      [&] { return read_git_state(project, workspace.used, reporter); });
  fetch_toolchains(context, workspace, arguments.project);

  ActionCache cache(context.paths.cache);
  Executor executor(context.host, cache, !arguments.no_cache);
  if (workspace.python) {
    check_registrations(executor, *workspace.python, project);
  }
  const BuildResult result = run_jobs(context.host, executor, project, workspace.jobs,
                                      {.jobs = job_count(arguments),
                                       .keep_going = arguments.keep_going,
                                       .keep_temps = arguments.keep_temps});
  const bool all_finished = std::ranges::all_of(result.jobs, &JobResult::finished);

  BuildReport report{.succeeded = all_finished && !result.jobs.empty()};
  Json variants = Json::array();
  std::map<std::string, FileSet> folders;
  FileSet temps;
  std::vector<Strings> rows;
  for (std::size_t i = 0; i < result.jobs.size(); ++i) {
    const Variant& variant = workspace.jobs[i].variant;
    const JobResult& job = result.jobs[i];
    if (!job.finished || (!all_finished && !arguments.keep_going)) {
      variants.push_back(
          variant_entry(variant.name, variant.backend, job.failure ? "failed" : "skipped"));
      variants.back()["reason"] = job.failure.value_or("another variant failed");
      continue;
    }
    VariantTree tree = assemble_variant(project, workspace.jobs[i], job.library, git);
    variants.push_back(variant_entry(variant.name, variant.backend, "built"));
    variants.back().update({{"path", fs::absolute(out / variant.name).lexically_normal()},
                            {"id", workspace.jobs[i].cmake.ops_id},
                            {"archs", tree.archs}});
    rows.push_back({out / variant.name, join(tree.archs, " ")});
    folders.emplace(variant.name, std::move(tree.files));
    add_under(temps, variant.name, job.temps);
  }
  for (const Skipped& skipped : workspace.plan.skipped) {
    variants.push_back(variant_entry(skipped.name, skipped.backend, "skipped"));
    variants.back()["reason"] = skipped.reason;
  }
  if (!folders.empty()) {
    output.write(std::move(folders), temps, reporter);
  }

  if (result.jobs.empty()) {
    reporter.error(Error("there is no variant to build",
                         {.hint = "`kbuild list-variants --all` shows those that can be"}));
  } else {
    reporter.notice(fmt::format("built {} of {}; {} run, {} cached", rows.size(),
                                count_of(result.jobs.size(), "variant"),
                                count_of(result.compiles_run, "compile"), result.compiles_cached));
  }
  report.json = {{"variants", variants},
                 {"compiles", {{"run", result.compiles_run}, {"cached", result.compiles_cached}}},
                 {"cache", {{"damaged", cache.damaged()}}}};
  report.text = format_table(rows);
  return report;
}

void add_build(CommandLine& root) {
  for (const auto& [name, summary] :
       {std::pair("build", "Build a kernel's variants into DIR/build"),
        std::pair("build-and-copy", "kernel-builder's name for build")}) {
    const auto arguments = std::make_shared<BuildArguments>();
    CommandLine command = root.subcommand(name, summary);
    arguments->add_to(command);
    command.json_flag();
    command.on_run([arguments](Context& context) { return run_build(context, *arguments); });
  }
}

}  // namespace kbuild
