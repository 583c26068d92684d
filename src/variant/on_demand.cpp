#include "variant/on_demand.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "spec/source_kind.hpp"

namespace kbuild {
namespace {

std::set<std::string> includes_of(const Project& project, const Variant& variant) {
  std::vector components{&project.spec.binding};
  for (const Component& kernel : variant.kernels) {
    components.push_back(&kernel);
  }
  Strings sources;
  Strings flags;
  for (const Component* component : components) {
    append(sources, texts_of(component->sources));
    for (const auto* list : {&component->c_flags, &component->cxx_flags, &component->gpu_flags}) {
      append(flags, texts_of(*list));
    }
  }
  std::erase_if(sources, [](const auto& path) { return kind_of(path) == SourceKind::other; });

  return project.includes->possible_includes(sources, flags);
}

// A wrapper of the same name does not count.
bool is_listed(const Project& project, const std::string& header) {
  return std::ranges::any_of(project.sources, [&](const FileSet::value_type& file) {
    return (file.first == header || file.first.ends_with("/" + header)) &&
           !contains(IncludeScan(file.second.read()).included, header);
  });
}

}  // namespace

Strings add_on_demand_layers(const Project& project, const Catalog& catalog, Variant& variant) {
  const Target& target = variant.target;
  if (target.compute.on_demand.empty()) {
    return {};
  }
  const std::set<std::string> includes = includes_of(project, variant);
  Strings notices;
  for (const auto& [kind, layer] : target.compute.on_demand) {
    const Strings& globs = catalog.on_demand_includes.at(kind);
    const auto header = std::ranges::find_if(includes, [&](const std::string& name) {
      const auto matches = [&](const std::string& glob) { return glob_matches(glob, name); };
      return std::ranges::any_of(globs, matches) && !is_listed(project, name);
    });
    const auto& mentions = target.compute.on_mention;
    const bool is_mentioned =
        mentions.contains(kind) && !project.includes->files_seeing(mentions.at(kind)).empty();
    if ((header == includes.end() && !is_mentioned) ||
        std::ranges::contains(variant.own_libraries, kind, &HeaderDependency::name)) {
      continue;
    }
    if (layer.empty()) {
      notices.push_back(
          fmt::format("the toolchains in kbuild.lock lack {}; `kbuild lock --update` brings it",
                      header == includes.end() ? kind : *header));
    } else {
      const auto& for_release = target.release.on_demand;
      variant.on_demand_layers.push_back(for_release.contains(kind) ? for_release.at(kind) : layer);
    }
  }
  return notices;
}

}  // namespace kbuild
