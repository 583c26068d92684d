#include "workspace.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include "audit/finding.hpp"
#include "testing/python_environment.hpp"
#include "toolchain/fetch.hpp"
#include "toolchain/imports.hpp"
#include "toolchain/lock_file.hpp"
#include "variant/architectures.hpp"
#include "variant/earlier_catalog.hpp"

namespace kbuild {

void ProjectArguments::add_folder(CommandLine& command) {
  command.option("DIR", "", folder, "The kernel's folder (default: the current one)");
}

void ProjectArguments::add_selection(CommandLine& command) {
  add_folder(command);
  command.repeated("--variant", "GLOB", variants, "Choose from all variants; may be repeated");
  command.ignore_case("--variant");
  command.repeated("--backend", "LIST", backends, "Only these backends, such as cuda,rocm");
  command.option("--for-python", "PYTHON", for_python,
                 "Only the variant that this interpreter's Torch loads");
  command.flag("--quick", quick, "The fewest variants that compile every kernel");
}

void ProjectArguments::add_compile_options(CommandLine& command) {
  command.repeated("--gpu-arch", "LIST", gpu_archs, "Only these GPUs, such as sm_90,gfx942");
  command.flag("--debug", debug, "No optimisation, with debug information for host and device");
}

void ProjectArguments::add_fetch_options(CommandLine& command) {
  command.flag("--offline", offline, "Fail rather than download");
  command.flag("--locked", locked, "Fail rather than change kbuild.lock");
  command.runner_option();
}

Selection ProjectArguments::selection() const {
  return {.patterns = variants,
          .backends = parse_backends(backends),
          .archs = parse_arch_list(join(gpu_archs, ",")),
          .quick = quick,
          .all = all};
}

GenerateOptions ProjectArguments::generate_options() const {
  if (!match(unique_id, "[A-Za-z0-9_]*")) {
    throw UsageError(fmt::format("'{}' cannot be part of an ops id", unique_id),
                     {.hint = "use letters, digits and '_'"});
  }
  return {.debug = debug, .unique_id = unique_id};
}

BuildIdentity ProjectArguments::identity(const Context& context) const {
  return {.options = generate_options(),
          .sandboxed = context.host.runner.is_sandbox(),
          .keeps_temps = keep_temps};
}

std::vector<Backend> parse_backends(const Strings& lists) {
  std::vector<Backend> backends;
  for (const std::string& name : split(to_lower(join(lists, ",")), ",; ")) {
    const auto backend = backend_name.parse(name);
    if (!backend) {
      throw UsageError(fmt::format("unknown backend '{}'", name),
                       {.hint = suggest(name, backend_name.all())});
    }
    append_missing(backends, {*backend});
  }
  return backends;
}

fs::path find_python(const Context& context, const std::string& name) {
  if (name.contains('/')) {
    return fs::absolute(name);
  }
  const auto found = find_on_path(context.host.environment, name);
  if (!found) {
    throw Error(fmt::format("{} is not on PATH", name),
                {.hint = "give its path with --for-python"});
  }
  return *found;
}

void add_folder_command(CommandLine& root, const std::string& name, const std::string& summary,
                        int (*run)(const Context&, const ProjectArguments&)) {
  const auto arguments = std::make_shared<ProjectArguments>();
  CommandLine command = root.subcommand(name, summary);
  arguments->add_folder(command);
  command.json_flag();
  command.on_run([arguments, run](Context& context) { return run(context, *arguments); });
}

Workspace open_project(const Context& context, const ProjectArguments& arguments) {
  Selection selection = arguments.selection();
  Workspace workspace{.project = load_project(arguments.folder)};
  const std::optional<Lock> lock = read_lock(workspace.project);
  workspace.locked = lock.value_or(Lock{}).pins;
  // Not even an update can take a lock from a newer kbuild.
  workspace.catalog = lock ? catalog_as_of(builtin_matrix(), lock->catalog, keys_of(lock->pins))
                           : builtin_catalog();
  if (arguments.newest_catalog) {
    workspace.catalog = builtin_catalog();
  }
  require_known_checks(workspace.project.settings.ignored_checks);
  ImportedSdks imported;
  for (const auto& [name, import] : read_imports(context.host.store)) {
    imported.emplace(name, import.facts);
    workspace.imports.push_back(import.layer);
  }
  add_own_toolchains(workspace.catalog, workspace.project, imported);
  if (!arguments.for_python.empty()) {
    selection.runtime = inspect_python(context.host, find_python(context, arguments.for_python));
  }
  Reporter& reporter = context.host.reporter;
  for (const std::string& text : workspace.project.warnings) {
    reporter.warning(text);
  }
  workspace.plan = select_variants(workspace.project, workspace.catalog, selection);
  for (const std::string& text : workspace.plan.notices) {
    reporter.notice(text);
  }
  for (const Skipped& skipped : workspace.plan.skipped) {
    reporter.notice(fmt::format("skipped {}: {}", skipped.name, skipped.reason));
  }
  return workspace;
}

void resolve_toolchains(Workspace& workspace, const ProjectArguments& arguments) {
  LayerResolver resolver(workspace.locked);
  for (const LayerPtr& layer : workspace.imports) {
    resolver.add_imported(layer);
  }
  for (const Variant& variant : workspace.plan.variants) {
    workspace.jobs.push_back({.variant = variant, .toolchain = resolver.toolchain_of(variant)});
  }
  if (!workspace.project.package.empty()) {
    workspace.python = Toolchain{.layers = {resolver.resolve("base")}};
  }
  workspace.used = resolver.used_pins();
  const Strings unlocked = differing_layers(workspace.locked, workspace.used);
  if (arguments.locked && !unlocked.empty()) {
    throw Error(
        fmt::format("--locked is set, but {} does not pin {}", lock_file, join(unlocked, ", ")),
        {.hint = "run `kbuild lock` with the same selection, and commit the result"});
  }
}

void generate_projects(const Context& context, Workspace& workspace,
                       const ProjectArguments& arguments) {
  std::vector<Variant> variants = workspace.plan.variants;
  for (Variant& variant : variants) {
    adopt_binding(workspace.project.spec.binding, variant);
  }
  assign_architectures(variants, arguments.selection().archs, context.host.reporter);
  for (std::size_t i = 0; i < variants.size(); ++i) {
    Job& job = workspace.jobs.at(i);
    job.variant = std::move(variants[i]);
    job.cmake = generate_identified(workspace.project, job.variant, job.toolchain,
                                    arguments.identity(context));
  }
}

void fetch_toolchains(const Context& context, const Workspace& workspace,
                      const ProjectArguments& arguments) {
  std::vector<LayerPtr> layers = workspace.python.layers;
  for (const Job& job : workspace.jobs) {
    append(layers, job.toolchain.needed_layers());
    if (job.variant.is_compiled() && !job.variant.target.own &&
        job.variant.target.exercised == Exercised::never) {
      context.host.reporter.warning(fmt::format(
          "kbuild's authors have never exercised the toolchain of {}", job.variant.name));
    }
  }
  for (const std::string& name : workspace.catalog.never_exercised_layers) {
    if (std::ranges::contains(layers, name, &Layer::name)) {
      context.host.reporter.warning("kbuild's authors have never exercised the layer " + name);
    }
  }
  fetch_layers(context.host, layers, arguments.offline);
  if (differing_layers(workspace.locked, workspace.used).empty()) {
    return;
  }
  if (access(workspace.project.root.c_str(), W_OK) == 0) {
    update_lock(workspace.project, workspace.used_lock());
  } else {
    context.host.reporter.warning(fmt::format(
        "the project is read-only, so {} does not record this build's pins", lock_file));
  }
}

}  // namespace kbuild
