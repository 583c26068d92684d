#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "audit.hpp"
#include "audit/built_tree.hpp"
#include "audit/python_checks.hpp"
#include "audit/variant_audit.hpp"
#include "commands.hpp"
#include "engine/metadata.hpp"
#include "engine/provenance.hpp"
#include "engine/zip_layout.hpp"
#include "release/staleness.hpp"
#include "testing/load_check.hpp"
#include "toolchain/fetch.hpp"
#include "variant/variant_name.hpp"

namespace kbuild {
namespace {

struct Arguments {
  ProjectArguments project;
  std::string python;
  bool load = false;
};

// kbuild's own variants name their layers. Any other is taken for the catalog's row of its name.
LayerFolders layers_for(const Store& store, const std::string& name, const FileSet& files) {
  LayerFolders folders;
  if (const auto provenance = read_provenance(files)) {
    for (const auto& [mount, digest] : provenance->layers) {
      if (store.has_layer(digest)) {
        folders[mount] = store.layer_root(digest);
      }
    }
    return folders;
  }
  for (const Target& target : builtin_catalog().targets) {
    if (target.name() == name) {
      const Variant variant{.framework = target.release.framework, .target = target};
      return folders_of(LayerResolver().toolchain_of(variant), store);
    }
  }
  return folders;
}

// For a variant that comes without its project.
Findings check_built_python(const Context& context, const fs::path& folder, const FileSet& files,
                            bool offline) {
  const Toolchain python{.layers = {LayerResolver().resolve("base")}};
  fetch_layers(context.host, python.layers, offline);
  const Json metadata = read_metadata(folder);
  const auto name = VariantName::parse(folder.filename());
  PythonPackage package{.folder = folder,
                        .module = replace_all(metadata.at("name").get<std::string>(), "-", "_"),
                        .files = unzipped(files, metadata),
                        .framework = name ? name->framework : "torch"};
  for (const Json& entry : metadata.at("python-depends")) {
    package.depends.push_back(entry.is_string() ? entry.get<std::string>() : "");
  }
  Executor executor(context.host, context.cache, true);
  return without_ignored(check_python(executor, python, package),
                         read_provenance(files).value_or(Provenance{}).ignored);
}

Findings load_variant(const Context& context, const Workspace& workspace, const fs::path& folder,
                      const FileSet& files, const Arguments& arguments) {
  const std::string target = read_provenance(files).value_or(Provenance{}).target;
  const Plan plan =
      select_variants(workspace.project, workspace.catalog,
                      {.patterns = {target.empty() ? folder.filename().string() : target}});
  return check_load(context.host, workspace.project, workspace.catalog, plan.variants.at(0), folder,
                    arguments.python.empty() ? "" : find_python(context, arguments.python),
                    arguments.project.offline);
}

Findings check_variant(const Context& context, const std::optional<Workspace>& workspace,
                       const fs::path& folder, const Arguments& arguments) {
  const FileSet files = read_variant_folder(folder);
  Findings findings =
      audit_variant(folder, files, layers_for(context.host.store, folder.filename(), files));
  if (std::ranges::contains(findings, "metadata", &Finding::check)) {
    return findings;
  }
  if (!workspace) {
    append(findings, check_built_python(context, folder, files, arguments.project.offline));
    return findings;
  }
  if (arguments.load) {
    append(findings, load_variant(context, *workspace, folder, files, arguments));
  }
  return without_ignored(std::move(findings), workspace->project.settings.ignored_checks);
}

int check(const Context& context, const Arguments& arguments) {
  const ProjectArguments& project = arguments.project;
  if (!arguments.python.empty() && !arguments.load) {
    throw UsageError("--for-python has no effect without --load");
  }
  Findings findings;
  std::optional<Workspace> workspace;
  if (arguments.load || !spec_files_in(project.folder).empty()) {
    workspace = open_project(context, project);
    workspace->plan.variants.clear();
    resolve_toolchains(*workspace, project);
    fetch_layers(context.host, workspace->python.layers, project.offline);
    findings = audit_sources(context, *workspace);
  }
  const std::vector<fs::path> built = workspace && !arguments.load
                                          ? built_variants_in(project.folder)
                                          : find_built_variants(project.folder);
  for (const fs::path& folder : built) {
    append(findings, check_variant(context, workspace, folder, arguments));
  }
  append(findings, without_ignored(check_staleness(project.folder, built),
                                   workspace ? workspace->project.settings.ignored_checks
                                             : std::vector<IgnoredCheck>{}));
  const auto count = [&](Severity severity) {
    return count_of(
        static_cast<std::size_t>(std::ranges::count(findings, severity, &Finding::severity)),
        severity_name(severity));
  };
  context.print(
      {{"ok", !has_errors(findings)}, {"variants", built}, {"findings", to_json(findings)}},
      fmt::format("{}checked {}{}: {}, {}\n",
                  describe(findings, std::numeric_limits<std::size_t>::max()),
                  workspace ? "the sources and " : "", count_of(built.size(), "variant"),
                  count(Severity::error), count(Severity::warning)));
  return has_errors(findings) ? 1 : 0;
}

}  // namespace

void add_check(CommandLine& root) {
  const auto arguments = std::make_shared<Arguments>();
  CommandLine command =
      root.subcommand("check", "Audit the sources and what is built, with no GPU");
  command.option("DIR", "", arguments->project.folder,
                 "A kernel's folder, or a folder of variants");
  command.flag("--load", arguments->load, "Also import each variant through the kernels client");
  command.option("--for-python", "PYTHON", arguments->python,
                 "With --load: use this interpreter, and install nothing");
  command.flag("--offline", arguments->project.offline, "Fail rather than download");
  command.runner_option();
  command.json_flag();
  command.on_run([arguments](Context& context) { return check(context, *arguments); });
}

}  // namespace kbuild
