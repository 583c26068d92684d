#include "variant/own_toolchains.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

namespace kbuild {
namespace {

[[noreturn]] void reject_unknown(const Entry& entry, const Strings& choices) {
  throw Error(fmt::format("neither the catalog nor the store has '{}'", entry.text),
              {.where = entry.where,
               .hint = fmt::format("if it names an import, run `kbuild toolchain import` on this "
                                   "machine too; else {}",
                                   suggest(entry.text, choices))});
}

void name_after(Compute& compute, const Version& version) {
  compute.name_after(version);
  compute.key = compute.name;
}

bool came_after_lock(const Catalog& catalog, const std::string& key) {
  auto rows = catalog.targets |
              std::views::filter([&](const Target& row) { return row.compute.key == key; });
  return !rows.empty() && std::ranges::all_of(rows, &Target::past_lock);
}

// Takes its host compiler and default architectures from the nearest older entry.
Compute imported_compute(const Catalog& catalog, const std::string& name, const ImportedSdk& sdk) {
  std::map<Version, Compute> known;
  for (const auto& [key, compute] : catalog.computes) {
    if (compute.backend == sdk.backend && !came_after_lock(catalog, key)) {
      known.emplace(compute.version, compute);
    }
  }
  const auto newer = known.upper_bound(sdk.sdk);
  const Compute& nearest = (newer == known.begin() ? newer : std::prev(newer))->second;
  Compute compute{
      .backend = sdk.backend,
      .layers =
          (device_of(sdk.backend)->sdk_has_own_compiler ? catalog.computes.at("cpu") : nearest)
              .layers,
      .sdk_layer = name,
      .default_archs = nearest.default_archs};
  append(compute.layers, sdk.support_layers);
  name_after(compute, sdk.sdk);
  return compute;
}

Compute find_compute(const Catalog& catalog, const Entry& entry, const ImportedSdks& imports) {
  if (catalog.computes.contains(entry.text)) {
    return catalog.computes.at(entry.text);
  }
  const auto sdk = imports.find(entry.text);
  if (sdk == imports.end() && catalog.computes.contains(to_lower(entry.text))) {
    return catalog.computes.at(to_lower(entry.text));
  }
  if (sdk == imports.end() || sdk->second.torch) {
    reject_unknown(entry, keys_of(catalog.computes));
  }
  return imported_compute(catalog, entry.text, sdk->second);
}

// The newest release of the framework up to `limit`, or else its oldest.
Release nearest_release(const Catalog& catalog, Framework framework,
                        const std::optional<Version>& limit) {
  std::optional<Release> nearest;
  for (const Release& release : catalog.releases) {
    if (release.framework == framework && (!nearest || !limit || release.version <= *limit)) {
      nearest = release;
    }
  }
  return nearest.value();
}

void use_imported_torch(const Entry& entry, const ImportedSdk& sdk, const Catalog& catalog,
                        Target& target) {
  Compute& compute = target.compute;
  if (compute.backend != Backend::cpu && compute.backend != sdk.backend) {
    throw Error(fmt::format("this Torch was built for {}, not for {}", backend_name(sdk.backend),
                            backend_name(compute.backend)),
                {.where = entry.where,
                 .hint = "import the matching Torch, or name a release such as \"2.13\""});
  }
  if (compute.backend != Backend::cpu && device_of(compute.backend)->named_after_torch) {
    name_after(compute, sdk.sdk);
  }
  target.release = nearest_release(catalog, Framework::torch, sdk.torch);
  target.release.version = sdk.torch.value();
  target.release.layers = {{"default", entry.text}};
  target.release.wheels = {compute.key};
}

void use_torch(const Entry& entry, const Catalog& catalog, const ImportedSdks& imports,
               Target& target) {
  if (const auto sdk = imports.find(entry.text); sdk != imports.end() && sdk->second.torch) {
    use_imported_torch(entry, sdk->second, catalog, target);
    return;
  }
  Strings versions;
  for (const Release& release : catalog.releases) {
    if (release.framework == Framework::torch) {
      versions.push_back(release.version.text());
    }
  }
  if (!contains(versions, entry.text)) {
    reject_unknown(entry, versions);
  }
  target.release = nearest_release(catalog, Framework::torch, Version::parse(entry.text));
}

}  // namespace

void add_own_toolchains(Catalog& catalog, const Project& project, const ImportedSdks& imports) {
  const Framework framework = built_against(project.spec.framework);
  if (is_noarch(framework)) {
    return;
  }
  for (const OwnToolchain& own : project.settings.toolchains) {
    if (own.torch.has_value() != (framework == Framework::torch)) {
      throw Error(fmt::format("a toolchain for [{}] {} 'torch'", framework_name(framework),
                              own.torch ? "takes no" : "needs"),
                  {.where = own.compute.where,
                   .hint = own.torch ? "remove it"
                                     : "name a release, such as torch = \"2.13\", or an import"});
    }
    Target target{.release = nearest_release(catalog, framework, std::nullopt),
                  .compute = find_compute(catalog, own.compute, imports),
                  .is_from_project = true};
    if (own.torch) {
      use_torch(*own.torch, catalog, imports, target);
    }
    std::erase_if(catalog.targets, [&](const Target& row) { return row.name() == target.name(); });
    catalog.targets.push_back(std::move(target));
  }
  catalog.sort_targets();
}

}  // namespace kbuild
