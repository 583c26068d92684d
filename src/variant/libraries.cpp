#include "variant/libraries.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <set>

#include "spec/source_kind.hpp"

namespace kbuild {
namespace {

void require_known(const Entry& entry, const Strings& choices, std::string_view what) {
  if (!contains(choices, entry.text)) {
    throw Error(fmt::format("unknown {} '{}'", what, entry.text),
                {.where = entry.where, .hint = suggest(entry.text, choices)});
  }
}

bool is_cutlass(const Entry& dependency) { return dependency.text.starts_with("cutlass_"); }

const Entry* cutlass_of(const Component& table) {
  const Entry* found = nullptr;
  for (const Entry& dependency : table.depends | std::views::filter(is_cutlass)) {
    if (found != nullptr && found->text != dependency.text) {
      throw Error(
          fmt::format("[{}] cannot have both {} and {}", table.name, found->text, dependency.text),
          {.where = dependency.where, .hint = "give each release a table of its own"});
    }
    found = &dependency;
  }
  return found;
}

// A source is compiled once, however many tables list it.
void require_one_release_per_source(const Variant& variant) {
  std::map<std::string, const Entry*> releases;
  for (const Component& kernel : variant.kernels) {
    const Entry* own = cutlass_of(kernel);
    for (const Entry& source : kernel.sources) {
      if (own == nullptr || kind_of(source.text) == SourceKind::other) {
        continue;
      }
      if (const Entry* first = releases.emplace(source.text, own).first->second;
          first->text != own->text) {
        throw Error(fmt::format("'{}' cannot be compiled with both {} and {}", source.text,
                                first->text, own->text),
                    {.where = source.where,
                     .hint = "list it in one table, or give both tables the same release"});
      }
    }
  }
}

// One release of CUTLASS serves the whole backend. Of several, each serves the tables that name it.
void add_declared_layers(const Catalog& catalog, Variant& variant) {
  require_one_release_per_source(variant);
  std::set<std::string> releases;
  for (const Component& kernel : variant.kernels) {
    for (const Entry& dependency : kernel.depends) {
      const auto& layer = catalog.depends.at(dependency.text);
      if (layer) {
        append_missing(variant.library_layers, {*layer});
      }
      if (is_cutlass(dependency)) {
        releases.insert(variant.cutlass_by_table[kernel.name] = layer.value());
      }
    }
  }
  if (releases.size() > 1) {
    std::erase_if(variant.library_layers,
                  [&](const auto& name) { return releases.contains(name); });
  } else {
    variant.cutlass_by_table.clear();
  }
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
    if (const DeviceTraits* device = device_of(compute.backend);
        device != nullptr && device->has_ptx) {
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
  add_declared_layers(catalog, variant);
  const auto lists_cuda_source = [](const Component& table) {
    return lists(table, SourceKind::cuda);
  };
  // A framework other than Torch borrows a Torch's hipify, and only if there is CUDA to convert.
  const auto& layers = variant.target.release.layers;
  const DeviceTraits* device = device_of(variant.backend);
  if (layers.contains("hipify") && device != nullptr && device->converts_cuda &&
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
