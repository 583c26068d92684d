#include "variant/on_demand.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "spec/source_kind.hpp"

namespace kbuild {
namespace {

// All that the variant's compiles may include. Where a macro names a header, that is anything
// between quotes or brackets in a #define, and the flags' values.
std::set<std::string> possible_includes(const Project& project, const IncludeGraph& graph,
                                        const Variant& variant) {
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

  const FileSet seen = graph.files_seen_from(sources, flags);
  Strings names;
  append(names, split(join(flags, " "), " =,\"<>"));
  for (const auto& [path, blob] : seen) {
    append(names, included_paths(blob.read()));
  }
  for (const auto& [path, blob] : contains(names, "*") ? seen : FileSet{}) {
    for (const std::string& line : split(blob.read(), "\n")) {
      if (line.contains("define")) {
        append(names, split(line, "\"<>"));
      }
    }
  }
  return {names.begin(), names.end()};
}

bool is_listed(const Project& project, const std::string& header) {
  return std::ranges::any_of(project.sources, [&](const FileSet::value_type& file) {
    return file.first == header || file.first.ends_with("/" + header);
  });
}

}  // namespace

Strings add_on_demand_layers(const Project& project, const IncludeGraph& graph,
                             const Catalog& catalog, Variant& variant) {
  const Target& target = variant.target;
  if (target.compute.on_demand.empty()) {
    return {};
  }
  const std::set<std::string> includes = possible_includes(project, graph, variant);
  Strings notices;
  for (const auto& [kind, layer] : target.compute.on_demand) {
    const auto header = std::ranges::find_if(includes, [&](const std::string& name) {
      return std::ranges::any_of(catalog.on_demand_includes.at(kind),
                                 [&](const auto& glob) { return glob_matches(glob, name); }) &&
             !is_listed(project, name);
    });
    if (header == includes.end() ||
        std::ranges::contains(variant.own_libraries, kind, &HeaderDependency::name)) {
      continue;
    }
    if (layer.empty()) {
      notices.push_back(fmt::format(
          "the toolchains in kbuild.lock lack {}; `kbuild lock --update` brings it", *header));
    } else {
      const auto& for_release = target.release.on_demand;
      variant.on_demand_layers.push_back(for_release.contains(kind) ? for_release.at(kind) : layer);
    }
  }
  return notices;
}

}  // namespace kbuild
