#include "build.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "audit.hpp"
#include "audit/variant_audit.hpp"
#include "commands.hpp"
#include "compile_phase.hpp"
#include "support/quantity.hpp"
#include "support/scheduler.hpp"
#include "tree/output_folder.hpp"
#include "tree/variant_tree.hpp"

namespace kbuild {
namespace {

// What became of one job.
struct Product {
  std::optional<VariantTree> tree;  // If it was built and passed its checks.
  std::optional<std::string> failure;
  Findings findings;
};

std::vector<Product> assemble_and_audit(const Context& context, const Workspace& workspace,
                                        const BuildResult& result, const BuildIdentity& identity,
                                        const BuildArguments& arguments) {
  std::vector<Product> products(result.jobs.size());
  Scheduler scheduler(arguments.limits().cores);
  for (std::size_t i = 0; i < products.size(); ++i) {
    products[i].failure = result.jobs[i].failure;
    if (!result.jobs[i].finished) {
      continue;
    }
    scheduler.add(0, [&, i] {
      const Job& job = workspace.jobs[i];
      Product& product = products[i];
      product.tree = assemble_variant(workspace.project, job, result.jobs[i].library, identity);
      product.findings =
          audit_variant(arguments.out_folder() / job.variant.name, product.tree->files,
                        folders_of(job.toolchain, context.host.store));
      const auto error = std::ranges::find(product.findings, Severity::error, &Finding::severity);
      if (error != product.findings.end()) {
        product.tree.reset();
        product.failure = fmt::format("it failed the check {}: {}", error->check, error->message);
      }
    });
  }
  scheduler.run();
  return products;
}

BuildReport build_all(const Context& context, const BuildArguments& arguments) {
  Workspace workspace = open_project(context, arguments.project);
  return build_workspace(context, workspace, arguments);
}

int run_build(const Context& context, const BuildArguments& arguments, const std::string& shard) {
  const BuildReport report =
      shard.empty() ? build_all(context, arguments) : build_shard(context, arguments, shard);
  context.print(report.json, report.text);
  return report.succeeded ? 0 : 1;
}

}  // namespace

void BuildArguments::add_nix_options(CommandLine& command) {
  command.count("--max-jobs", nix_jobs, "As in kernel-builder; times --cores, it gives --jobs");
  command.count("--cores", nix_cores, "As in kernel-builder");
  command.flag("-L,--print-build-logs", nix_logs, "Has no effect: compiler output is always shown");
}

void BuildArguments::add_run_options(CommandLine& command) {
  command.count("-j,--jobs", jobs, "Compiles at a time (default: one for each core)");
  command.option("--memory", "SIZE", memory,
                 "What compiles may take together, such as 16G (default: what is free)");
  command.option("--trace", "FILE", trace, "Write a timeline that Perfetto opens");
}

void BuildArguments::add_to(CommandLine& command) {
  project.add_selection(command);
  project.add_compile_options(command);
  project.add_fetch_options(command);
  command.option("-o,--out", "FOLDER", out, "Where the variants go (default: DIR/build)");
  add_run_options(command);
  command.flag("-k,--keep-going", keep_going, "After a failure, finish and keep all else");
  command.flag("--no-cache", no_cache, "Compile everything again");
  command.flag("--plain", plain, "Use no speed-up: one compiler call for each source");
  command.flag("--explain", explain, "Say why each compile runs, and why a speed-up is not used");
  command.flag("--keep-temps", project.keep_temps, "Keep PTX, cubins and assembly in <out>/temps");
  scale.add_to(command);
  add_identity_options(command);
  add_nix_options(command);
}

void BuildArguments::add_identity_options(CommandLine& command) {
  command.option("--unique-id", "ID", project.unique_id,
                 "End the ops id in this, not in the inputs' hash");
  command.option("--kernel-sha", "COMMIT", kernel_sha,
                 "Record this commit, for sources outside git");
  command.ignore_case("--kernel-sha");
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

Resources BuildArguments::limits() const {
  const std::size_t cores = jobs > 0 ? jobs : nix_cores * std::max<std::size_t>(nix_jobs, 1);
  return {.cores = cores > 0 ? cores : available_cores(),
          .memory = memory.empty() ? available_memory()
                                   : std::max<std::uint64_t>(parse_size(memory, "--memory"), 1)};
}

Json variant_entry(const std::string& name, Backend backend, std::string_view status) {
  return {
      {"name", name}, {"backend", backend_name(backend)}, {"status", status}, {"path", nullptr}};
}

BuildReport build_workspace(const Context& context, Workspace& workspace,
                            const BuildArguments& arguments) {
  const Project& project = workspace.project;
  Reporter& reporter = context.host.reporter;
  const fs::path out = arguments.out_folder();
  static_cast<void>(arguments.limits());  // A mistake there comes before any download.
  const ScaleArguments& scale = arguments.scale;
  scale.validate(context.host.environment, false);
  if (scale.uses_slurm() && arguments.no_cache) {
    throw UsageError("--executor slurm gets its results from a cache, which --no-cache forbids",
                     {.hint = "use an empty remote cache and an empty KBUILD_CACHE_DIR"});
  }
  const OutputFolder output(project, out, arguments.out.empty());
  for (const Variant& variant : workspace.plan.variants) {
    output.require_room_for(variant.name);
  }
  resolve_toolchains(workspace, arguments.project);
  generate_projects(context, workspace, arguments.project);
  BuildIdentity identity = arguments.project.identity(context);
  identity.git = arguments.given_git_state().or_else(
      [&] { return read_git_state(context.host, project, workspace.used); });
  fetch_toolchains(context, workspace, arguments.project);

  Findings findings = audit_sources(context, workspace);
  report_findings(findings, reporter);
  if (has_errors(findings)) {
    throw Error(
        "the sources failed a check, so nothing was built",
        {.hint = "mend them, or switch the check off with [[check.ignore]] in kbuild.toml"});
  }
  const Compiled compiled =
      scale.uses_slurm()
          ? compile_with_slurm(context, workspace, arguments)
          : compile_workspace(context, workspace, arguments, scale.open_cache(context.host).get());
  const BuildResult& result = compiled.result;
  const auto products = assemble_and_audit(context, workspace, result, identity, arguments);
  Findings of_variants;
  for (const Product& product : products) {
    append(of_variants, product.findings);
  }
  report_findings(of_variants, reporter);
  append(findings, of_variants);
  const bool all_built =
      std::ranges::all_of(products, [](const Product& p) { return p.tree.has_value(); });

  BuildReport report{.succeeded = all_built && !products.empty()};
  Json variants = Json::array();
  std::map<std::string, FileSet> folders;
  FileSet temps;
  std::vector<Strings> rows;
  for (std::size_t i = 0; i < products.size(); ++i) {
    const Variant& variant = workspace.jobs[i].variant;
    const auto& [tree, failure, own_findings] = products[i];
    if (!tree || (!all_built && !arguments.keep_going)) {
      variants.push_back(
          variant_entry(variant.name, variant.backend, failure ? "failed" : "skipped"));
      variants.back()["reason"] = failure.value_or("another variant failed");
      continue;
    }
    variants.push_back(variant_entry(variant.name, variant.backend, "built"));
    variants.back().update({{"path", fs::absolute(out / variant.name).lexically_normal()},
                            {"id", workspace.jobs[i].cmake.ops_id},
                            {"archs", tree->archs}});
    rows.push_back({out / variant.name, join(tree->archs, " ")});
    folders.emplace(variant.name, tree->files);
    add_under(temps, variant.name, result.jobs[i].temps);
  }
  for (const Skipped& skipped : workspace.plan.skipped) {
    variants.push_back(variant_entry(skipped.name, skipped.backend, "skipped"));
    variants.back()["reason"] = skipped.reason;
  }
  if (!folders.empty()) {
    output.write(folders, temps, reporter);
  }

  if (result.jobs.empty()) {
    reporter.error(Error("there is no variant to build",
                         {.hint = "`kbuild list-variants --all` shows those that can be"}));
  } else {
    reporter.notice(fmt::format("built {} of {}; {} run, {} cached", rows.size(),
                                count_of(result.jobs.size(), "variant"),
                                count_of(result.compiles_run, "compile"), result.compiles_cached));
  }
  report.json = {{"variants", variants}, {"findings", to_json(findings)}};
  report.json.update(compiled.counts);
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
    const auto shard = std::make_shared<std::string>();
    command.option("--shard", "I/N", *shard,
                   "Only run share I of N of the compiles, into the remote cache");
    command.json_flag();
    command.on_run(
        [arguments, shard](Context& context) { return run_build(context, *arguments, *shard); });
  }
}

}  // namespace kbuild
