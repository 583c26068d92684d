#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "audit.hpp"
#include "audit/built_tree.hpp"
#include "audit/variant_audit.hpp"
#include "commands.hpp"
#include "release/staleness.hpp"
#include "testing/load_check.hpp"
#include "tree/metadata.hpp"
#include "tree/provenance.hpp"

namespace kbuild {
namespace {

struct Arguments {
  ProjectArguments project;
  std::string python;
  bool load = false;

  SparePython spare_python(const Context& context) const {
    return {.python = python.empty() ? "" : find_python(context, python),
            .offline = project.offline};
  }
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

Findings check_variant(const Context& context, const std::optional<Workspace>& workspace,
                       const fs::path& folder, const Arguments& arguments) {
  const FileSet files = read_variant_folder(folder);
  Findings findings =
      audit_variant(folder, files, layers_for(context.host.store, folder.filename(), files));
  if (std::ranges::contains(findings, "metadata", &Finding::check)) {
    return findings;
  }
  const SparePython spare = arguments.spare_python(context);
  if (arguments.load) {
    append(findings, check_load(context.host, folder, files,
                                {.catalog = workspace ? workspace->catalog : builtin_catalog(),
                                 .project = workspace ? &workspace->project : nullptr,
                                 .python = spare.python,
                                 .offline = spare.offline}));
  }
  if (!workspace) {
    append(findings, audit_built_python(context, folder, files, spare));
    return findings;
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
  if (!spec_files_in(project.folder).empty()) {
    workspace = open_project(context, project);
    workspace->plan.variants.clear();
    resolve_toolchains(*workspace, project);
    findings = audit_sources(context, *workspace, arguments.spare_python(context));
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
