#include "session/needed_layers.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "toolchain/lock_file.hpp"

namespace kbuild {
namespace {

// A layer that is only derived has no pins, and is made wherever these are.
std::vector<LayerPtr> locked_layers(const OpenProject& open) {
  const Recipes recipes = builtin_recipes();
  const Settings& settings = open.project.settings;
  LayerResolver resolver(open.locked);
  std::vector<LayerPtr> layers;
  for (const auto& [name, packages] : open.locked) {
    if (recipes.contains(name)) {
      layers.push_back(resolver.resolve(name));
    }
  }
  std::ranges::transform(settings.dependencies, std::back_inserter(layers), own_library_layer);
  for (const LayerPtr& imported : open.imports) {
    if (std::ranges::any_of(open.catalog.targets, [&](const Target& target) {
          return target.is_from_project && contains(target.layers(), imported->name);
        })) {
      layers.push_back(imported);
    }
  }
  return layers;
}

std::vector<LayerPtr> project_layers(const Host& host, const ProjectRequest& request) {
  const PinnedProject pinned = pin_toolchains(open_project(host, request), request);
  const Strings unlocked = differing_layers(pinned.locked, pinned.used);
  const bool takes_lock = selects_nothing(request) && !pinned.locked.empty();
  if (!unlocked.empty()) {
    host.reporter.notice(fmt::format("{} does not pin {}, so {}; `kbuild lock` records them",
                                     lock_file, join(unlocked, ", "),
                                     takes_lock ? "a build of the default set would lack them"
                                                : "this kbuild's pins are taken"));
  }
  if (takes_lock) {
    return locked_layers(pinned);
  }
  return layers_of(pinned);
}

void add_with_sources(const LayerPtr& layer, std::vector<LayerPtr>& all) {
  if (!std::ranges::contains(all, layer->digest, &Layer::digest)) {
    for (const LayerPtr& used : layer->uses) {
      add_with_sources(used, all);
    }
    all.push_back(layer);
  }
}

}  // namespace

bool is_without_project(const ProjectRequest& request) {
  return request.folder == "." && spec_files_in(".").empty();
}

bool selects_nothing(const ProjectRequest& request) {
  const Selection& selection = request.selection;
  return selection.patterns.empty() && selection.backends.empty() && selection.platforms.empty() &&
         selection.pythons.empty() && !selection.quick && request.for_python.empty();
}

std::vector<LayerPtr> layers_of(const PinnedProject& pinned) {
  std::vector<LayerPtr> layers = pinned.python.layers;
  for (const auto& [variant, toolchain] : pinned.toolchains) {
    append(layers, toolchain.needed_layers());
  }
  return layers;
}

Toolchain toolchain_of_row(const Target& target, LayerResolver& resolver) {
  return resolver.toolchain_of({.framework = target.release.framework, .target = target});
}

std::vector<LayerPtr> catalog_layers(const ProjectRequest& request) {
  if (request.selection.quick || request.locked) {
    throw UsageError("--quick and --locked need a project", {.hint = "name the kernel's folder"});
  }
  const Catalog catalog = builtin_catalog();
  LayerResolver resolver;
  std::vector<LayerPtr> layers;
  for (const Target& target : select_rows(catalog, request.selection)) {
    append_missing(layers, toolchain_of_row(target, resolver).layers);
  }
  return layers;
}

std::vector<LayerPtr> needed_layers(const Host& host, const ProjectRequest& request,
                                    const Strings& more) {
  std::vector<LayerPtr> layers;
  if (!is_without_project(request)) {
    layers = project_layers(host, request);
  } else if (more.empty() || !selects_nothing(request)) {
    layers = catalog_layers(request);
  }
  const Strings known = keys_of(builtin_recipes());
  LayerResolver catalog;
  for (const std::string& name : more) {
    if (!contains(known, name)) {
      throw UsageError(fmt::format("the catalog has no layer '{}'", name),
                       {.hint = suggest(name, known)});
    }
    layers.push_back(catalog.resolve(name));
  }
  std::vector<LayerPtr> all;
  for (const LayerPtr& layer : layers) {
    add_with_sources(layer, all);
  }
  return all;
}

}  // namespace kbuild
