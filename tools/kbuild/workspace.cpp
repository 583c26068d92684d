#include "workspace.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include "toolchain/fetch.hpp"
#include "toolchain/lock_file.hpp"
#include "variant/architectures.hpp"

namespace kbuild {

void ProjectArguments::add_folder(CommandLine& command) {
  command.option("DIR", "", folder, "The kernel's folder (default: the current one)");
}

void ProjectArguments::add_selection(CommandLine& command) {
  add_folder(command);
  command.repeated("--variant", "GLOB", variants, "Choose from all variants; may be repeated");
  command.repeated("--backend", "LIST", backends, "Only these backends, such as cuda,rocm");
  command.flag("--quick", quick, "The fewest variants that compile every kernel");
}

void ProjectArguments::add_compile_options(CommandLine& command) {
  command.repeated("--gpu-arch", "LIST", gpu_archs, "Only these GPUs, such as sm_90,gfx942");
  command.flag("--debug", debug, "No optimisation, with debug information for host and device");
}

void ProjectArguments::add_fetch_options(CommandLine& command) {
  command.flag("--offline", offline, "Fail rather than download");
  command.flag("--locked", locked, "Fail rather than change kbuild.lock");
}

Selection ProjectArguments::selection() const {
  Selection selection{.patterns = variants,
                      .archs = parse_arch_list(join(gpu_archs, ",")),
                      .quick = quick,
                      .all = all};
  for (const std::string& name : split(to_lower(join(backends, ",")), ",; ")) {
    const auto backend = backend_name.parse(name);
    if (!backend) {
      throw UsageError(fmt::format("unknown backend '{}'", name),
                       {.hint = suggest(name, backend_name.all())});
    }
    append_missing(selection.backends, {*backend});
  }
  return selection;
}

Workspace open_project(const Context& context, const ProjectArguments& arguments) {
  const Selection selection = arguments.selection();
  Workspace workspace{.project = load_project(arguments.folder)};
  Reporter& reporter = context.host.reporter;
  for (const std::string& text : workspace.project.warnings) {
    reporter.warning(text);
  }
  workspace.plan = select_variants(workspace.project, builtin_catalog(), selection);
  for (const std::string& text : workspace.plan.notices) {
    reporter.notice(text);
  }
  for (const Skipped& skipped : workspace.plan.skipped) {
    reporter.notice(fmt::format("skipped {}: {}", skipped.name, skipped.reason));
  }
  return workspace;
}

void resolve_toolchains(Workspace& workspace, const ProjectArguments& arguments) {
  workspace.locked = read_lock(workspace.project);
  LayerResolver resolver(workspace.locked);
  for (const Variant& variant : workspace.plan.variants) {
    workspace.jobs.push_back({.variant = variant, .toolchain = resolver.toolchain_of(variant)});
  }
  workspace.used = resolver.used_pins();
  const Strings unlocked = differing_layers(workspace.locked, workspace.used);
  if (arguments.locked && !unlocked.empty()) {
    throw Error(fmt::format("--locked is set, but {} does not pin {}", lock_file, join(unlocked, ", ")),
                {.hint = "run `kbuild lock` with the same selection, and commit the result"});
  }
}

void generate_projects(const Context& context, Workspace& workspace, const ProjectArguments& arguments) {
  std::vector<Variant> variants = workspace.plan.variants;
  assign_architectures(variants, arguments.selection().archs, context.host.reporter);
  for (std::size_t i = 0; i < variants.size(); ++i) {
    Job& job = workspace.jobs.at(i);
    job.variant = std::move(variants[i]);
    job.cmake = generate_project(workspace.project, job.variant, job.toolchain, arguments.debug);
  }
}

void fetch_toolchains(const Context& context, const Workspace& workspace,
                      const ProjectArguments& arguments) {
  std::vector<LayerPtr> layers;
  for (const Job& job : workspace.jobs) {
    append(layers, job.toolchain.needed_layers());
    if (job.variant.is_compiled() && job.variant.target.exercised == Exercised::never) {
      context.host.reporter.warning(
          fmt::format("kbuild's authors have never exercised the toolchain of {}", job.variant.name));
    }
  }
  fetch_layers(context.host, layers, arguments.offline);
  if (differing_layers(workspace.locked, workspace.used).empty()) {
    return;
  }
  if (access(workspace.project.root.c_str(), W_OK) == 0) {
    update_lock(workspace.project, workspace.used);
  } else {
    context.host.reporter.warning(
        fmt::format("the project is read-only, so {} does not record this build's pins", lock_file));
  }
}

}  // namespace kbuild
