#include "toolchain/fetch.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "support/thread_pool.hpp"
#include "toolchain/sources.hpp"
#include "toolchain/space.hpp"
#include "toolchain/toolchain.hpp"

namespace kbuild {
namespace {

// A Torch wheel takes up to 2.5 GB of scratch space until it is cut down.
constexpr std::size_t parallel_fetches = 2;

bool has_wheels(const Layer& layer) {
  return std::ranges::contains(layer.packages, PackageSource::wheel, &Package::source);
}

// Scripts copy the read-only files of other layers, and then edit the copies. An edit to the
// scripts themselves would give their layers new digests.
constexpr const char* keep_copies_writable =
    "import os; os.chmod = lambda path, mode, chmod=os.chmod, **options: "
    "chmod(path, mode | 0o200, **options)\n";

bool has_broken_link(const fs::path& root) {
  return std::ranges::any_of(fs::recursive_directory_iterator(root), [](const auto& entry) {
    std::error_code loop;
    return entry.is_symlink() && !fs::exists(entry.path(), loop);
  });
}

// An earlier release may have left out what a dependency links to, or have derived a layer from an
// edited one. The layer's own hash shows neither.
bool may_be_wrong(const Store& store, const Layer& layer) {
  const bool is_derived = layer.packages.empty() && !layer.uses.empty();
  if (!(is_derived || layer.recipe.follows_links) || !store.is_from_earlier_release(layer.digest)) {
    return false;
  }
  if (!is_derived) {
    return has_broken_link(store.layer_root(layer.digest));
  }
  if (access(store.root().c_str(), W_OK) == 0) {
    return true;
  }
  // A read-only store cannot take it anew, but can show that its sources are whole.
  for (const LayerPtr& used : layer.uses) {
    if (store.has_layer(used->digest)) {
      store.check_layer(used->digest);
    }
  }
  return false;
}

// What a script made without a sandbox is made again for a build that has one.
bool is_ready(const Host& host, const Layer& layer) {
  if (!host.store.use_layer(layer.digest) ||
      (host.runner.is_sandbox() && host.store.is_unsandboxed_layer(layer.digest))) {
    return false;
  }
  host.store.check_libraries(layer.digest);
  return !may_be_wrong(host.store, layer);
}

std::size_t mirror_packages(const Fetch& fetch, const Packages& packages, const fs::path& folder) {
  std::size_t added = 0;
  Packages files;
  for (const Package& package : packages) {
    if (package.source == PackageSource::git) {
      added += mirror_git(fetch, package, folder);
    } else {
      files.push_back(package);
    }
  }
  return added + mirror_files(fetch, files, folder);
}

Strings downloads_among(const std::vector<LayerPtr>& layers) {
  Strings names;
  for (const LayerPtr& layer : layers) {
    if (!layer->packages.empty()) {
      names.push_back(layer->name);
    }
  }
  return names;
}

class LayerFetcher {
 public:
  explicit LayerFetcher(const Host& host) : host_(host), mirrors_(host) {}

  // Appends the layer, after all that making it needs, unless the store has it.
  void collect_missing(const LayerPtr& layer, std::vector<LayerPtr>& missing) const {
    if (is_ready(host_, *layer) || std::ranges::contains(missing, layer->digest, &Layer::digest)) {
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
    if (is_ready(host_, layer)) {
      return;
    }
    const FileLock lock =
        host_.store.lock_layer(layer.digest, [this] { throw_if_stopped(host_.stop); });
    if (!is_ready(host_, layer)) {
      make(layer);
    }
  }

  // The layers, with all that making them needs.
  void collect_all(const LayerPtr& layer, std::vector<LayerPtr>& all) const {
    if (!std::ranges::contains(all, layer->digest, &Layer::digest)) {
      all.push_back(layer);
      for (const LayerPtr& needed : prerequisites(*layer)) {
        collect_all(needed, all);
      }
    }
  }

  std::size_t mirror(const Layer& layer, const fs::path& folder) const {
    if (has_wheels(layer)) {
      fetch(*pip_layer_);
    }
    Activity activity(host_.reporter, "mirror " + layer.name);
    const TempDir scratch = host_.store.scratch();
    const std::uint64_t total = download_size(layer);
    const Fetch fetch = fetch_of(layer, scratch.path(), scratch.path() / "root",
                                 [&](std::uint64_t bytes) { activity.transferred(bytes, total); });
    const std::size_t added = mirror_packages(fetch, layer.packages, folder);
    activity.finish(added == 0 ? Outcome::cached : Outcome::done);
    return added;
  }

  const Mirrors& mirrors() const { return mirrors_; }

  Fetch fetch_of(const Layer& layer, const fs::path& downloads, const fs::path& tree,
                 std::function<void(std::uint64_t)> on_progress) const {
    if (has_wheels(layer)) {
      host_.store.check_layer(pip_layer_->digest);
    }
    return {.host = host_,
            .mirrors = mirrors_,
            .layer = layer,
            .downloads = downloads,
            .tree = tree,
            .python = host_.store.layer_root(pip_layer_->digest) / "bin/python",
            .on_progress = std::move(on_progress)};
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
    const fs::path tree = scratch.path() / "root";  // Its name in the store, so links lead alike.
    unpack_packages(layer, tree, activity);
    for (const auto& [link, target] : layer.recipe.links) {
      fs::create_symlink(target, tree / link);
    }
    if (!layer.recipe.scripts.empty()) {
      run_recipe_scripts(host_, layer, tree);
    }
    remove_escaping_links(tree);
    for (const std::string& folder : layer.recipe.includes) {
      if (!fs::is_directory(tree / folder)) {
        throw Error(fmt::format("the dependency {} has no folder '{}'", layer.name, folder),
                    {.hint = "give `include` from the root of the repository or archive, with the "
                             "archive's top folder if it has one"});
      }
    }
    host_.store.commit_layer(layer.digest, layer.name, tree,
                             !host_.runner.is_sandbox() && !layer.recipe.scripts.empty());
    activity.finish(Outcome::done);
  }

  void unpack_packages(const Layer& layer, const fs::path& tree, Activity& activity) const {
    const TempDir downloads = host_.store.scratch();
    const std::uint64_t total = download_size(layer);
    std::uint64_t finished = 0;
    const Fetch fetch = fetch_of(layer, downloads.path(), tree, [&](std::uint64_t bytes) {
      activity.transferred(finished + bytes, total);
    });

    Packages conda = layer.packages;
    std::erase_if(conda, [](const Package& p) { return p.source != PackageSource::conda; });
    if (!conda.empty()) {
      fetch_conda(fetch, conda);
    }
    fs::create_directories(tree);
    remove_escaping_links(tree);
    for (const Package& package : layer.packages) {
      if (package.source == PackageSource::git) {
        fetch_git(fetch, package);
      } else if (package.source != PackageSource::conda) {
        fetch_archive(fetch, package);
      }
      if (package.source != PackageSource::conda) {
        remove_escaping_links(tree);
      }
      finished += package.size;
    }
  }

  const Host& host_;
  Mirrors mirrors_;
  LayerPtr pip_layer_ = pip_layer();
};

}  // namespace

// One step up is allowed: in a sandbox the other layers are there, and in the store only the
// layer's record.
void remove_escaping_links(const fs::path& tree) {
  const fs::path root = fs::canonical(tree);
  // Without one link, another may lead elsewhere.
  for (bool removed = true; std::exchange(removed, false);) {
    for (const auto& entry : fs::recursive_directory_iterator(root)) {
      std::error_code loop;
      if (entry.is_symlink() &&
          !is_within(
              fs::weakly_canonical(entry.path().parent_path() / fs::read_symlink(entry), loop),
              root.parent_path())) {
        removed = fs::remove(entry);
      }
    }
  }
}

void run_recipe_scripts(const Host& host, const Layer& layer, const fs::path& tree) {
  const TempDir scratch = host.store.scratch();
  Container container = Toolchain{.layers = layer.uses}.container(host.store);
  container.mounts.push_back({.host = scratch.path(), .inside = "/tmp", .writable = true});
  container.mounts.push_back({.host = tree, .inside = "/layer", .writable = true});
  container.working_folder = "/layer";
  for (const std::string& script : layer.recipe.scripts) {
    // Without -P, a package's file in the current folder could stand in for a standard module.
    container.argv = {"/bin/python", "-B", "-P", "-c", keep_copies_writable + script};
    const ProcessResult result = host.runner.run(container, host.stop, {});
    if (!result.succeeded()) {
      throw Error(fmt::format("cannot prepare the layer {}", layer.name),
                  {.detail = result.output});
    }
  }
}

std::uint64_t download_size(const Layer& layer) {
  std::uint64_t bytes = 0;
  for (const Package& package : layer.packages) {
    bytes += package.size;
  }
  return bytes;
}

std::size_t fill_mirror(const Host& host, const std::vector<LayerPtr>& layers,
                        const fs::path& folder) {
  const LayerFetcher fetcher(host);
  std::vector<LayerPtr> all;
  for (const LayerPtr& layer : layers) {
    fetcher.collect_all(layer, all);
  }
  std::erase_if(all, [](const LayerPtr& layer) { return layer->packages.empty(); });
  fs::create_directories(folder);
  host.reporter.expect(all.size());
  std::size_t added = 0;
  for (const LayerPtr& layer : all) {
    added += fetcher.mirror(*layer, folder);
  }
  return added;
}

LayerPtr pip_layer() { return LayerResolver().resolve("base"); }

void download_and_discard(const Host& host, const Layer& layer, const Package& package,
                          std::function<void(std::uint64_t)> on_progress) {
  const LayerFetcher fetcher(host);
  const TempDir downloads = host.store.scratch();
  const TempDir kept = host.store.scratch();
  Layer part = layer;
  part.packages = {package};
  part.packages.front().submodules = false;
  mirror_packages(
      fetcher.fetch_of(part, downloads.path(), downloads.path() / "root", std::move(on_progress)),
      part.packages, kept.path());
}

std::vector<LayerPtr> missing_layers(const Host& host, const std::vector<LayerPtr>& layers) {
  // Variants share most of their layers.
  std::set<Digest> seen;
  if (std::ranges::all_of(layers, [&](const LayerPtr& layer) {
        return !seen.insert(layer->digest).second || is_ready(host, *layer);
      })) {
    return {};
  }
  const LayerFetcher fetcher(host);
  std::vector<LayerPtr> missing;
  for (const LayerPtr& layer : layers) {
    fetcher.collect_missing(layer, missing);
  }
  return missing;
}

void require_no_download(const std::vector<LayerPtr>& missing) {
  if (const Strings downloads = downloads_among(missing); !downloads.empty()) {
    throw Error(
        fmt::format("--offline is set, but the store lacks {}", join(downloads, ", ")),
        {.hint =
             "run `kbuild toolchain fetch` with the same selection while online, or import what "
             "`kbuild toolchain export` wrote"});
  }
}

void fetch_layers(const Host& host, const std::vector<LayerPtr>& layers, bool offline) {
  const std::vector<LayerPtr> missing = missing_layers(host, layers);
  if (missing.empty()) {
    return;
  }
  if (offline) {
    require_no_download(missing);
  }
  const LayerFetcher fetcher(host);
  host.runner.require_usable();
  const DownloadEstimate estimate = estimate_downloads(host, fetcher.mirrors(), missing);
  require_space(host.store, estimate.disk_bytes);
  if (const Strings downloads = downloads_among(missing); !downloads.empty()) {
    host.reporter.notice(fmt::format("fetching {}{}", join(downloads, ", "), estimate.describe()));
  }
  host.reporter.expect(missing.size());
  ThreadPool pool(parallel_fetches);
  for (const LayerPtr& layer : missing) {
    pool.add([&fetcher, layer] { fetcher.fetch(*layer); });
  }
  pool.wait();
}

}  // namespace kbuild
