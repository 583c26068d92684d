#include "variant/libraries.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace kbuild {
namespace {

void require_known(const Entry& entry, const Strings& choices, std::string_view what) {
  if (!contains(choices, entry.text)) {
    throw Error(fmt::format("unknown {} '{}'", what, entry.text),
                {.where = entry.where, .hint = suggest(entry.text, choices)});
  }
}

// "cutlass" for "cutlass_3_6".
std::string family_of(const Entry& dependency) {
  return dependency.text.substr(0, dependency.text.find('_'));
}

bool is_mentioned(const FileSet& files, const std::string& text) {
  return std::ranges::any_of(
      files, [&](const FileSet::value_type& file) { return file.second.read().contains(text); });
}

bool lists_cuda_source(const Component& component) {
  return std::ranges::any_of(component.sources,
                             [](const Entry& source) { return source.text.ends_with(".cu"); });
}

Strings declared_layers(const Variant& variant, const Catalog& catalog) {
  Strings layers;
  std::map<std::string, std::string> chosen;
  for (const Component& kernel : variant.kernels) {
    for (const Entry& dependency : kernel.depends) {
      const auto& layer = catalog.depends.at(dependency.text);
      if (!layer) {
        continue;
      }
      const auto& first = chosen.emplace(family_of(dependency), dependency.text).first->second;
      if (first != dependency.text) {
        throw Error(fmt::format("{} and {} cannot share one library", first, dependency.text),
                    {.where = dependency.where, .hint = "use one version for the whole backend"});
      }
      append_missing(layers, {*layer});
    }
  }
  return layers;
}

}  // namespace

void check_catalog_names(const Project& project, const Catalog& catalog) {
  for (const Component& kernel : project.spec.kernels) {
    for (const Entry& dependency : kernel.depends) {
      require_known(dependency, keys_of(catalog.depends), "dependency");
    }
  }
  Strings toolkits;
  for (const auto& [name, compute] : catalog.computes) {
    if (compute.backend == Backend::cuda) {
      toolkits.push_back(name);
    }
  }
  for (const auto& [toolkit, replacement] : project.settings.ptxas) {
    require_known(toolkit, toolkits, "CUDA toolkit");
    require_known(replacement, toolkits, "CUDA toolkit");
    const Version& old = catalog.computes.at(toolkit.text).version;
    const Version& fresh = catalog.computes.at(replacement.text).version;
    if (fresh <= old || fresh.major() != old.major()) {
      throw Error(fmt::format("the ptxas of {} cannot serve {}", replacement.text, toolkit.text),
                  {.where = replacement.where,
                   .hint = "take it from a newer toolkit of the same major version"});
    }
  }
}

void add_libraries(const Project& project, const Catalog& catalog, Variant& variant) {
  const Compute& compute = variant.target.compute;
  variant.library_layers = declared_layers(variant, catalog);
  for (const auto& [mention, layer] : compute.on_demand) {
    if (is_mentioned(project.sources, mention)) {
      variant.library_layers.push_back(layer);
    }
  }
  // A framework other than Torch borrows a Torch's hipify, and only if there is CUDA to convert.
  const auto& layers = variant.target.release.layers;
  if (layers.contains("hipify") && variant.backend == Backend::rocm &&
      (lists_cuda_source(project.spec.binding) ||
       std::ranges::any_of(variant.kernels, lists_cuda_source))) {
    variant.library_layers.push_back(layers.at("hipify"));
  }
  for (const HeaderDependency& dependency : project.settings.dependencies) {
    if (dependency.backends.empty() || contains(dependency.backends, variant.backend)) {
      variant.own_libraries.push_back(dependency);
    }
  }
  for (const auto& [toolkit, replacement] : project.settings.ptxas) {
    if (toolkit.text == compute.name) {
      variant.ptxas_layer = catalog.computes.at(replacement.text).sdk_layer;
    }
  }
}

}  // namespace kbuild
