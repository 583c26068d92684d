#include "toolchain/fetch.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "support/scheduler.hpp"
#include "toolchain/sources.hpp"
#include "toolchain/toolchain.hpp"

namespace kbuild {
namespace {

// A Torch wheel takes up to 2.5 GB of scratch space until it is cut down.
constexpr std::size_t parallel_fetches = 2;

bool has_wheels(const Layer& layer) {
  return std::ranges::contains(layer.packages, PackageSource::wheel, &Package::source);
}

class LayerFetcher {
 public:
  explicit LayerFetcher(const Host& host) : host_(host) {}

  // Appends the layer, after all that making it needs, unless the store has it.
  void collect_missing(const LayerPtr& layer, std::vector<LayerPtr>& missing) const {
    if (host_.store.has_layer(layer->digest) ||
        std::ranges::contains(missing, layer->digest, &Layer::digest)) {
      return;
    }
    for (const LayerPtr& needed : prerequisites(*layer)) {
      collect_missing(needed, missing);
    }
    missing.push_back(layer);
  }

  void fetch(const Layer& layer) const {
    for (const LayerPtr& needed : prerequisites(layer)) {
      fetch(*needed);
    }
    if (host_.store.has_layer(layer.digest)) {
      return;
    }
    const FileLock lock =
        host_.store.lock_layer(layer.digest, [this] { throw_if_stopped(host_.stop); });
    if (!host_.store.has_layer(layer.digest)) {
      make(layer);
    }
  }

 private:
  std::vector<LayerPtr> prerequisites(const Layer& layer) const {
    std::vector<LayerPtr> layers = layer.uses;
    if (has_wheels(layer)) {
      layers.push_back(pip_layer_);
    }
    return layers;
  }

  void make(const Layer& layer) const {
    Activity activity(
        host_.reporter,
        fmt::format("{} {}", layer.packages.empty() ? "derive" : "fetch", layer.name));
    const TempDir scratch = host_.store.scratch();
    const fs::path tree = scratch.path() / "tree";
    unpack_packages(layer, tree, activity);
    for (const auto& [link, target] : layer.recipe.links) {
      if (!is_within(fs::weakly_canonical((tree / link).parent_path()), fs::canonical(tree))) {
        throw Error(fmt::format("a link in the packages of {} leads out of the layer", layer.name));
      }
      fs::create_symlink(target, tree / link);
    }
    if (!layer.recipe.script.empty()) {
      run_recipe_script(host_, layer, tree);
    }
    for (const std::string& folder : layer.recipe.includes) {
      if (!fs::is_directory(tree / folder)) {
        throw Error(fmt::format("the dependency {} has no folder '{}'", layer.name, folder),
                    {.hint = "give `include` from the root of the repository or archive, with the "
                             "archive's top folder if it has one"});
      }
    }
    host_.store.commit_layer(layer.digest, layer.name, tree);
    activity.finish(Outcome::done);
  }

  void unpack_packages(const Layer& layer, const fs::path& tree, Activity& activity) const {
    const TempDir downloads = host_.store.scratch();
    const std::uint64_t total = download_size(layer);
    std::uint64_t finished = 0;
    const Fetch fetch{
        .host = host_,
        .layer = layer,
        .downloads = downloads.path(),
        .tree = tree,
        .python = host_.store.layer_root(pip_layer_->digest) / "bin/python",
        .on_progress = [&](std::uint64_t bytes) { activity.transferred(finished + bytes, total); }};

    Packages conda = layer.packages;
    std::erase_if(conda, [](const Package& p) { return p.source != PackageSource::conda; });
    if (!conda.empty()) {
      fetch_conda(fetch, conda);
    }
    fs::create_directories(tree);
    for (const Package& package : layer.packages) {
      switch (package.source) {
        case PackageSource::conda:
          break;
        case PackageSource::wheel:
          fetch_wheel(fetch, package);
          break;
        case PackageSource::deb:
          fetch_deb(fetch, package);
          break;
        case PackageSource::url:
          fetch_url(fetch, package);
          break;
        case PackageSource::git:
          fetch_git(fetch, package);
          break;
      }
      finished += package.size;
    }
  }

  const Host& host_;
  // pip runs outside the sandbox, so it comes from the catalog's pins and never from a project's.
  LayerPtr pip_layer_ = LayerResolver().resolve("base");
};

}  // namespace

void run_recipe_script(const Host& host, const Layer& layer, const fs::path& tree) {
  const TempDir scratch = host.store.scratch();
  write_file(scratch.path() / "recipe.py", layer.recipe.script);
  Container container = Toolchain{.layers = layer.uses}.container(host.store);
  container.mounts.push_back({.host = scratch.path(), .inside = "/tmp", .writable = true});
  container.mounts.push_back({.host = tree, .inside = "/layer", .writable = true});
  container.working_folder = "/layer";
  container.argv = {"/bin/python", "-B", "/tmp/recipe.py"};
  const ProcessResult result = host.runner.run(container, host.stop, {});
  if (!result.succeeded()) {
    throw Error(fmt::format("cannot prepare the layer {}", layer.name), {.detail = result.output});
  }
}

std::uint64_t download_size(const Layer& layer) {
  std::uint64_t bytes = 0;
  for (const Package& package : layer.packages) {
    bytes += package.size;
  }
  return bytes;
}

void fetch_layers(const Host& host, const std::vector<LayerPtr>& layers, bool offline) {
  if (std::ranges::all_of(layers, [&](const auto& l) { return host.store.has_layer(l->digest); })) {
    return;
  }
  const LayerFetcher fetcher(host);
  std::vector<LayerPtr> missing;
  for (const LayerPtr& layer : layers) {
    fetcher.collect_missing(layer, missing);
  }
  Strings downloads;
  std::uint64_t bytes = 0;
  for (const LayerPtr& layer : missing) {
    if (!layer->packages.empty()) {
      downloads.push_back(layer->name);
      bytes += download_size(*layer);
    }
  }
  if (offline && !downloads.empty()) {
    throw Error(fmt::format("--offline is set, but the store lacks {}", join(downloads, ", ")),
                {.hint = "run `kbuild toolchain fetch` with the same selection while online"});
  }
  host.runner.require_usable();
  if (!downloads.empty()) {
    host.reporter.notice(fmt::format("fetching {}{}", join(downloads, ", "),
                                     bytes > 0 ? " (" + format_bytes(bytes) + ")" : ""));
  }
  host.reporter.expect(missing.size());
  Scheduler scheduler(parallel_fetches);
  for (const LayerPtr& layer : missing) {
    scheduler.add(0, [&fetcher, layer] { fetcher.fetch(*layer); });
  }
  scheduler.run();
}

}  // namespace kbuild
