#include "session/package.hpp"

#include <fmt/format.h>

#include <ranges>

#include "audit/built_tree.hpp"
#include "release/arch_split.hpp"
#include "release/default_variants.hpp"
#include "release/version_guard.hpp"
#include "release/wheel.hpp"
#include "session/build.hpp"
#include "session/release_checks.hpp"
#include "support/url_secrets.hpp"

namespace kbuild {
namespace {

ReleaseTree read_inputs(const Host& host, const PackageRequest& request,
                        const std::optional<OpenProject>& open, Gate& gate) {
  const auto project =
      open.transform([](const OpenProject& one) { return one.project.shown_root; });
  std::vector<ReleaseTree> trees;
  for (const std::string& folder : request.folders) {
    // A project may be named only for its spec.
    if (spec_files_in(folder).empty() || !built_variants_in(folder).empty()) {
      trees.push_back(read_for_release(host, gate, folder, project));
    }
  }
  if (trees.empty()) {
    find_built_variants(request.folders.front());
  }
  ReleaseTree tree = merge_trees(trees, gate, host.reporter);
  if (!tree.project) {
    return tree;
  }
  const Spec spec =
      open ? open->project.spec : read_spec(parse_spec_file(find_spec_file(*tree.project)));
  if (open && (spec.name != tree.name || spec.version != tree.version)) {
    gate.refuse(
        {.message = fmt::format("the spec is for {} version {}, but the variants are {} version {}",
                                spec.name, spec.version, tree.name, tree.version),
         .remedy = "run `kbuild build` again"});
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

// Adds the variants that an earlier run packaged.
void keep_earlier_variants(ReleaseTree& tree, const ReleaseTree& earlier, const fs::path& path,
                           Gate& gate, Reporter& reporter) {
  if (!from_same_sources(tree, earlier)) {
    Strings lines;
    for (const auto& [name, variant] : earlier.variants) {
      lines.push_back(fmt::format("{}: {}", name, variant.origin.text()));
    }
    gate.refuse({.message = fmt::format("{} holds a package from different sources", path.string()),
                 .lines = lines,
                 .remedy = "replace it with --overwrite",
                 .overruled_by = &Tolerance::mixed_sources});
  }
  if (!gate.is_open()) {
    return;
  }
  for (const auto& [name, variant] : earlier.variants) {
    if (tree.variants.emplace(name, variant).second) {
      reporter.notice(fmt::format("kept from the earlier package: {}", name));
    }
  }
}

Strings missing_variants(const ReleaseTree& tree, const std::optional<OpenProject>& open) {
  Strings names;
  if (open) {
    for (const Variant& variant : open->selected.variants) {
      names.push_back(variant.name);
    }
  } else if (!tree.arch) {
    names = default_variants_like(tree);
  }
  std::erase_if(names, [&](const std::string& name) { return tree.variants.contains(name); });
  return names;
}

// Code cannot be cut out of a linked library, so the variant is built again for the one GPU.
BuiltVariant build_for_gpu(const Host& host, BuildRequest request, const BuiltVariant& whole,
                           const Provenance& provenance, const GpuArch& gpu) {
  request.project.selection = {.patterns = {provenance.target},
                               .archs = archs_serving(gpu, provenance.archs)};
  request.project.options.debug = provenance.identity.options.debug;
  request.project.options.lineinfo = provenance.identity.options.lineinfo;
  if (const auto& git = whole.origin.git; git && !git->commit.empty()) {
    request.git = GitState{.commit = git->commit, .dirty = git->dirty};
  }
  const std::string name = whole.folder.filename();
  if (!build_variants(host, open_project(host, request.project), request).succeeded) {
    throw Error(fmt::format("cannot build {} for {}", name, gpu.target()));
  }
  BuiltVariant narrow = read_release_tree(request.out).variants.at(name);
  if (narrow.origin.sources != whole.origin.sources) {
    throw Error(fmt::format("the project has changed since {} was built", whole.folder.string()),
                {.hint = "run `kbuild build` again"});
  }
  return narrow;
}

std::map<GpuArch, ReleaseTree> split_by_gpu(const Host& host, BuildRequest request,
                                            const ReleaseTree& tree, const fs::path& scratch) {
  std::map<GpuArch, ReleaseTree> trees;
  for (const auto& [name, variant] : tree.variants) {
    const auto provenance = read_provenance(variant.files);
    if (!provenance || provenance->target.empty() || variant.archs().empty()) {
      host.reporter.notice(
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
      request.out = scratch / gpu.target() / name;
      ReleaseTree& own = trees.emplace(gpu, blank).first->second;
      own.card = tree.card;
      own.variants[name] = build_for_gpu(host, request, variant, *provenance, gpu);
    }
  }
  if (trees.empty()) {
    throw Error("--split-archs finds no variant with GPU code");
  }
  return trees;
}

std::optional<OpenProject> find_project(const Host& host, const PackageRequest& request) {
  for (const std::string& folder : request.folders) {
    if (!spec_files_in(folder).empty()) {
      return open_project(host, {.folder = folder});
    }
  }
  if (request.split_archs) {
    throw UsageError("--split-archs compiles, so one DIR must be the project");
  }
  return std::nullopt;
}

Json check_version(const Host& host, const PackageRequest& request, const ReleaseTree& tree,
                   std::optional<ReleaseTree> previous, Gate& gate) {
  if (!request.previous.empty()) {
    previous = read_release_tree(request.previous);
  }
  // The guard is for the Hub, where users get a branch's newest files. Wheels have their versions.
  if (!previous || tree.variants.begin()->second.metadata.contains("extension")) {
    return nullptr;
  }
  if (previous->name != tree.name) {
    throw Error(fmt::format("the previous package is of {}, not of {}", previous->name, tree.name));
  }
  const ApiChanges changes = compare_apis(host, python_trees_of(*previous), python_trees_of(tree));
  Json result = changes.to_json();
  if (previous->version == tree.version) {
    guard_version(changes, tree.version, true, gate, host.reporter);
  } else {
    result["needs_new_version"] = false;
  }
  return result;
}

}  // namespace

PackageOutcome package_variants(const Host& host, PackageRequest request) {
  Reporter& reporter = host.reporter;
  const Phase phase(reporter, "packaging");
  if (!request.options.wheel_version.empty()) {
    require_wheel_version(request.options.wheel_version);
    request.options.wheels = true;
  }
  request.options.pypi_wheel |= !request.options.pypi_variants.empty();
  if (const std::string& url = request.options.base_url; !url.empty()) {
    if (!match(url, "(https?|file)://[^[:space:]?#]+")) {
      throw UsageError(fmt::format("'{}' is not the URL of a folder", url),
                       {.hint = "write it like https://example.org/wheels"});
    }
    if (without_secrets(url) != url) {
      throw UsageError("--base-url holds a password or a token, which the index would publish",
                       {.hint = "leave it out; each user gives pip their own"});
    }
    request.options.wheels = true;
  }
  if (request.folders.empty()) {
    request.folders = {"."};
  }
  const std::optional<OpenProject> open = find_project(host, request);
  Gate gate(request.tolerance, reporter);
  ReleaseTree tree = read_inputs(host, request, open, gate);
  const fs::path path = package_path(request.out, tree);
  fs::create_directories(request.out);
  const FileLock lock = FileLock::acquire(request.out, [&] { throw_if_stopped(host.stop); });
  const std::optional<ReleaseTree> earlier = read_destination(path);
  if (earlier && !request.overwrite) {
    keep_earlier_variants(tree, *earlier, path, gate, reporter);
  }
  check_fitness(host, gate, tree);
  const Json api = check_version(host, request, tree, earlier, gate);
  gate.require_open();
  const Strings missing = missing_variants(tree, open);
  if (!missing.empty()) {
    constexpr std::size_t shown = 6;
    reporter.warning(
        fmt::format("the package lacks these variants of the default set: {}{}",
                    join(missing | std::views::take(shown) | std::ranges::to<Strings>(), ", "),
                    missing.size() > shown
                        ? fmt::format(", and {} more that --json lists", missing.size() - shown)
                        : ""));
  }

  std::vector<ReleaseTree> trees{tree};
  std::optional<TempDir> scratch;
  if (request.split_archs) {
    scratch.emplace(host.store.scratch());
    request.split_archs->project.folder = open->project.shown_root;
    for (auto& [gpu, own] : split_by_gpu(host, *request.split_archs, tree, scratch->path())) {
      read_destination(package_path(request.out, own));
      trees.push_back(std::move(own));
    }
  }
  PackageOutcome outcome{.missing = missing, .api = api};
  for (const ReleaseTree& each : trees) {
    outcome.manifests.emplace_back(package_path(request.out, each),
                                   write_package(request.out, each, request.options, reporter));
  }
  return outcome;
}

}  // namespace kbuild
