#include <fmt/format.h>

#include "audit/built_tree.hpp"
#include "build.hpp"
#include "commands.hpp"
#include "release.hpp"
#include "release/arch_split.hpp"
#include "release/package_folder.hpp"
#include "release/staleness.hpp"
#include "release/version_guard.hpp"
#include "release/wheel.hpp"
#include "tree/provenance.hpp"

namespace kbuild {
namespace {

struct Arguments {
  Strings folders;
  std::string out;
  std::string previous;
  PackageOptions options;
  Insistence insistence;
  BuildArguments build;  // For --split-archs.
  bool split_archs = false;
  bool overwrite = false;
};

ReleaseTree read_inputs(const Arguments& arguments, const std::optional<Workspace>& workspace,
                        Reporter& reporter) {
  std::vector<ReleaseTree> trees;
  for (const std::string& folder : arguments.folders) {
    // A project may be named only for its spec.
    if (spec_files_in(folder).empty() || !built_variants_in(folder).empty()) {
      trees.push_back(read_release_tree(folder));
      if (const auto project = workspace ? workspace->project.shown_root : project_beside(folder)) {
        require_fresh(trees.back(), *project, arguments.insistence.tolerance.stale, reporter);
      }
    }
  }
  if (trees.empty()) {
    find_built_variants(arguments.folders.front());
  }
  ReleaseTree tree = merge_trees(trees, reporter);
  if (!workspace) {
    return tree;
  }
  const Spec& spec = workspace->project.spec;
  if (spec.name != tree.name || spec.version != tree.version) {
    throw Error(fmt::format("the spec is for {} version {}, but the variants are {} version {}",
                            spec.name, spec.version, tree.name, tree.version),
                {.hint = "run `kbuild build` again"});
  }
  tree.repo_id = spec.hub_repo_id;
  tree.branch = tree.arch ? std::nullopt : spec.hub_branch;
  return tree;
}

// The package that is about to be replaced.
std::optional<ReleaseTree> read_destination(const fs::path& path) {
  const fs::file_status status = fs::symlink_status(path);
  if (!fs::exists(status) || (fs::is_directory(status) && fs::is_empty(path))) {
    return std::nullopt;
  }
  if (!fs::is_directory(status) || !fs::exists(path / manifest_file)) {
    throw Error(fmt::format("{} exists, and is not a package", path.string()),
                {.hint = "move it away, or choose another --out"});
  }
  return read_release_tree(path);
}

// Adds the variants that an earlier run packaged from the same sources.
void keep_earlier_variants(ReleaseTree& tree, const ReleaseTree& earlier, const fs::path& path,
                           Reporter& reporter) {
  if (!from_same_sources(tree, earlier)) {
    throw Error(fmt::format("{} holds a package from different sources", path.string()),
                {.hint = "pass --overwrite to replace it"});
  }
  for (const auto& [name, variant] : earlier.variants) {
    if (tree.variants.emplace(name, variant).second) {
      reporter.notice(fmt::format("kept from the earlier package: {}", name));
    }
  }
}

Strings missing_variants(const ReleaseTree& tree, const std::optional<Workspace>& workspace) {
  Strings names;
  if (workspace) {
    for (const Variant& variant : workspace->plan.variants) {
      names.push_back(variant.name);
    }
  } else if (!tree.arch) {
    names = default_variants_like(tree);
  }
  std::erase_if(names, [&](const std::string& name) { return tree.variants.contains(name); });
  return names;
}

// Code cannot be cut out of a linked library, so the variant is built again for the one GPU.
BuiltVariant build_for_gpu(const Context& context, BuildArguments arguments,
                           const BuiltVariant& whole, const Provenance& provenance,
                           const GpuArch& gpu) {
  arguments.project.variants = {provenance.target};
  arguments.project.gpu_archs = texts_of(archs_serving(gpu, provenance.archs));
  arguments.project.debug = provenance.identity.options.debug;
  if (whole.git && !whole.git->commit.empty()) {
    arguments.kernel_sha = whole.git->commit;
    arguments.kernel_dirty = whole.git->dirty;
  }
  const std::string name = whole.folder.filename();
  Workspace workspace = open_project(context, arguments.project);
  if (!build_workspace(context, workspace, arguments).succeeded) {
    throw Error(fmt::format("cannot build {} for {}", name, gpu.target()));
  }
  BuiltVariant narrow = read_release_tree(arguments.out).variants.at(name);
  if (narrow.sources != whole.sources) {
    throw Error(fmt::format("the project has changed since {} was built", whole.folder.string()),
                {.hint = "run `kbuild build` again"});
  }
  return narrow;
}

std::map<GpuArch, ReleaseTree> split_by_gpu(const Context& context, BuildArguments arguments,
                                            const ReleaseTree& tree, const fs::path& scratch) {
  std::map<GpuArch, ReleaseTree> trees;
  for (const auto& [name, variant] : tree.variants) {
    const auto provenance = read_provenance(variant.files);
    if (!provenance || provenance->target.empty() || variant.archs().empty()) {
      context.host.reporter.notice(
          fmt::format("{} is not split: it has no GPU code that kbuild compiled", name));
      continue;
    }
    for (const GpuArch& gpu : gpus_of(variant)) {
      // With no branch of the spec's, an upload cannot put it in the place of the whole tree.
      const ReleaseTree blank{.name = tree.name,
                              .version = tree.version,
                              .benchmarks = tree.benchmarks,
                              .repo_id = tree.repo_id,
                              .arch = gpu.target()};
      arguments.out = scratch / gpu.target() / name;
      ReleaseTree& own = trees.emplace(gpu, blank).first->second;
      own.card = tree.card;
      own.variants[name] = build_for_gpu(context, arguments, variant, *provenance, gpu);
    }
  }
  if (trees.empty()) {
    throw Error("--split-archs finds no variant with GPU code");
  }
  return trees;
}

std::optional<Workspace> find_project(const Context& context, Arguments& arguments) {
  for (const std::string& folder : arguments.folders) {
    if (!spec_files_in(folder).empty()) {
      arguments.build.project.folder = folder;
      return open_project(context, arguments.build.project);
    }
  }
  if (arguments.split_archs) {
    throw UsageError("--split-archs compiles, so one DIR must be the project");
  }
  return std::nullopt;
}

Json check_version(const Context& context, const Arguments& arguments, const ReleaseTree& tree,
                   std::optional<ReleaseTree> previous) {
  if (!arguments.previous.empty()) {
    previous = read_release_tree(arguments.previous);
  }
  if (!previous) {
    return nullptr;
  }
  if (previous->name != tree.name) {
    throw Error(fmt::format("the previous package is of {}, not of {}", previous->name, tree.name));
  }
  const ApiChanges changes =
      compare_apis(context.host, context.cache, python_trees_of(*previous), python_trees_of(tree));
  Json result = changes.to_json();
  if (previous->version == tree.version) {
    guard_version(changes, tree.version, arguments.insistence.api_change, context.host.reporter);
  } else {
    result["needs_new_version"] = false;
  }
  return result;
}

int package(const Context& context, Arguments arguments) {
  Reporter& reporter = context.host.reporter;
  if (!arguments.options.wheel_version.empty()) {
    require_wheel_version(arguments.options.wheel_version);
    arguments.options.wheels = true;
  }
  if (arguments.folders.empty()) {
    arguments.folders = {"."};
  }
  const std::optional<Workspace> workspace = find_project(context, arguments);
  ReleaseTree tree = read_inputs(arguments, workspace, reporter);
  const fs::path path = package_path(arguments.out, tree);
  fs::create_directories(arguments.out);
  const FileLock lock =
      FileLock::acquire(arguments.out, [&] { throw_if_stopped(context.host.stop); });
  const std::optional<ReleaseTree> earlier = read_destination(path);
  if (earlier && !arguments.overwrite) {
    keep_earlier_variants(tree, *earlier, path, reporter);
  }
  require_fit(tree, arguments.insistence.tolerance, reporter);
  const Json api = check_version(context, arguments, tree, earlier);
  const Strings missing = missing_variants(tree, workspace);
  if (!missing.empty()) {
    reporter.warning("the package lacks these variants of the default set: " + join(missing, ", "));
  }

  std::vector<ReleaseTree> trees{tree};
  std::optional<TempDir> scratch;
  if (arguments.split_archs) {
    scratch.emplace(context.host.store.scratch());
    for (auto& [gpu, own] : split_by_gpu(context, arguments.build, tree, scratch->path())) {
      read_destination(package_path(arguments.out, own));
      trees.push_back(std::move(own));
    }
  }
  Json packages = Json::array();
  std::string text;
  for (const ReleaseTree& each : trees) {
    const fs::path written = package_path(arguments.out, each);
    packages.push_back(write_package(arguments.out, each, arguments.options, reporter));
    packages.back()["path"] = fs::absolute(written).lexically_normal();
    text += written.string() + '\n';
  }
  context.print({{"packages", packages}, {"missing", missing}, {"api", api}}, text);
  return 0;
}

}  // namespace

void add_package(CommandLine& root) {
  const auto arguments = std::make_shared<Arguments>();
  CommandLine command = root.subcommand("package", "Gather built variants into a versioned tree");
  command.list("DIR", "", arguments->folders,
               "Projects, built trees and packages to merge (default: the current folder)");
  command.required("-o,--out", "FOLDER", arguments->out, "Writes FOLDER/<name>/v<version>");
  command.flag("--archives", arguments->options.archives, "Add a .tar.gz for each variant");
  command.flag("--wheels", arguments->options.wheels, "Add a wheel for each variant");
  command.option("--wheel-version", "VERSION", arguments->options.wheel_version,
                 "Add wheels of this version (default: the kernel's)");
  command.flag("--split-archs", arguments->split_archs,
               "Also build one tree for each GPU architecture");
  command.option("--previous", "PACKAGE", arguments->previous,
                 "Compare the public API with this (default: the package that is replaced)");
  command.flag("--overwrite", arguments->overwrite,
               "Replace a package of this version, rather than add to it");
  arguments->insistence.add_to(command);
  arguments->build.add_run_options(command);
  command.runner_option();
  command.json_flag();
  command.on_run([arguments](Context& context) { return package(context, *arguments); });
}

}  // namespace kbuild
