#include "toolchain/toolchain.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace kbuild {
namespace {

// Releases of one library have the same mount, and headers do not depend on where they are.
LayerPtr beside_other_releases(Layer layer) {
  layer.recipe.mount = layer.name;
  layer.per_table = true;
  return std::make_shared<const Layer>(std::move(layer));
}

LayerPtr from_project(Layer layer) {
  layer.is_from_project = true;
  return std::make_shared<const Layer>(std::move(layer));
}

Mount mount_of(const Layer& layer, const Store& store) {
  return {.host = store.layer_root(layer.digest),
          .inside = layer.recipe.mount_point(),
          .is_pinned = !layer.is_from_project};
}

Strings include_folders(const Layer& layer) {
  Strings folders;
  for (const std::string& folder : layer.recipe.includes) {
    folders.push_back(layer.recipe.mount + "/" + folder);
  }
  return folders;
}

}  // namespace

LayerPtr own_library_layer(const HeaderDependency& dependency) {
  Package package{
      .source = dependency.commit ? PackageSource::git : PackageSource::url,
      .name = dependency.name,
      .hash = dependency.sha256 ? dependency.sha256->hex() : dependency.commit.value_or(""),
      .submodules = dependency.submodules};
  package.set_url(dependency.url);
  const Recipe recipe{.mount = "libraries/" + dependency.name,
                      .keep = contains(dependency.includes, ".") ? Strings{} : dependency.includes,
                      .includes = dependency.includes,
                      .follows_links = true};
  return from_project(*make_layer(dependency.name, recipe, {package}, {}));
}

Toolchain Toolchain::with_only(const Strings& mounts) const {
  Toolchain part = *this;
  std::erase_if(part.layers,
                [&](const LayerPtr& layer) { return !contains(mounts, layer->recipe.mount); });
  return part;
}

Toolchain Toolchain::without_python() const {
  Toolchain part = *this;
  std::erase_if(part.layers, [](const LayerPtr& layer) { return layer->recipe.mount == "python"; });
  return part;
}

Digest Toolchain::digest() const {
  KeyHasher key("toolchain 1");
  for (const LayerPtr& layer : layers) {
    key.add("mount", layer->recipe.mount).add("layer", layer->digest);
  }
  if (ptxas) {
    key.add("ptxas", ptxas->digest);
  }
  return key.finish();
}

std::vector<LayerPtr> Toolchain::needed_layers() const {
  std::vector<LayerPtr> all = layers;
  if (ptxas) {
    all.push_back(ptxas);
  }
  return all;
}

Strings Toolchain::library_includes() const {
  Strings folders;
  for (const LayerPtr& layer : layers) {
    append(folders, layer->per_table ? Strings{} : include_folders(*layer));
  }
  return folders;
}

Strings Toolchain::includes_of(const std::string& layer_name) const {
  return include_folders(**std::ranges::find(layers, layer_name, &Layer::name));
}

Environment Toolchain::environment() {
  return {{"HOME", "/tmp"},
          {"LC_ALL", "C"},
          {"PATH", "/bin"},
          {"PYTHONHASHSEED", "0"},
          {"SOURCE_DATE_EPOCH", "315532800"},
          {"TZ", "UTC"}};
}

Container Toolchain::container(const Store& store) const {
  const std::string base = fmt::format("{}/base", toolchain_root);
  Container container{
      .links = {{"/bin", base + "/bin"},
                {"/usr/bin", base + "/bin"},
                // For compilers that count on the system's libstdc++ or zlib.
                {"/usr/lib64", base + "/lib"},
                {"/lib64", fmt::format("{}/{}/sysroot/lib64", base, build_machine.triple)}},
      .environment = environment()};
  for (const LayerPtr& layer : layers) {
    container.mounts.push_back(mount_of(*layer, store));
    if (const std::string& folder = layer->recipe.library_path; !folder.empty()) {
      std::string& path = container.environment["LD_LIBRARY_PATH"];
      path += fmt::format("{}{}/{}", path.empty() ? "" : ":", layer->recipe.mount_point(), folder);
    }
  }
  if (ptxas) {
    Mount& program = container.mounts.emplace_back(mount_of(*ptxas, store));
    program.host /= "bin/ptxas";
    program.inside += "/bin/ptxas";
  }
  return container;
}

LayerPtr LayerResolver::resolve(const std::string& name) {
  if (const auto found = resolved_.find(name); found != resolved_.end()) {
    return found->second;
  }
  const Recipe& recipe = recipes_.at(name);
  std::vector<LayerPtr> uses;
  for (const std::string& used : recipe.uses) {
    uses.push_back(resolve(used));
  }
  const Packages& packages = locked_.contains(name) ? locked_.at(name) : catalog_.at(name);
  if (!packages.empty()) {
    used_.emplace(name, packages);
  }
  const bool is_catalogs = catalog_.contains(name) &&
                           std::ranges::is_permutation(packages, catalog_.at(name), {},
                                                       &Package::hash, &Package::hash) &&
                           std::ranges::none_of(uses, &Layer::is_from_project);
  const LayerPtr layer = make_layer(name, recipe, packages, std::move(uses));
  return resolved_[name] = is_catalogs ? layer : from_project(*layer);
}

Toolchain LayerResolver::toolchain_of(const Variant& variant) {
  Toolchain toolchain;
  if (!variant.is_compiled()) {
    return toolchain;
  }
  Strings names = variant.target.layers();
  append(names, variant.library_layers);
  for (const std::string& name : names) {
    toolchain.layers.push_back(resolve(name));
  }
  for (const HeaderDependency& dependency : variant.own_libraries) {
    toolchain.layers.push_back(own_library_layer(dependency));
  }
  std::set<std::string> releases;
  for (const auto& [table, name] : variant.cutlass_by_table) {
    if (releases.insert(name).second) {
      toolchain.layers.push_back(beside_other_releases(*resolve(name)));
    }
  }
  // Last on the include path, so that a copy of the author's own comes first.
  for (const std::string& name : variant.on_demand_layers) {
    toolchain.layers.push_back(resolve(name));
  }
  if (variant.ptxas_layer) {
    toolchain.ptxas = resolve(*variant.ptxas_layer);
  }
  return toolchain;
}

}  // namespace kbuild
