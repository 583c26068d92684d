#include "variant/selection.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "variant/architectures.hpp"
#include "variant/libraries.hpp"

namespace kbuild {
namespace {

using Variants = std::vector<Variant>;

constexpr std::size_t default_releases = 2;

bool has_kernels(const Spec& spec, Backend backend) {
  return std::ranges::contains(spec.kernels, backend, &Component::backend);
}

// A library has no Python to fall back on, and its table's own sources may be all there is.
bool is_python_only(const Spec& spec, Backend backend) {
  return spec.framework != Framework::library && !has_kernels(spec, backend);
}

Variant python_only_variant(Backend backend) {
  return {.name = "torch-" + (backend == Backend::cann ? "npu" : backend_name(backend)),
          .backend = backend};
}

std::optional<Variant> compiled_variant(const Spec& spec, const Target& target) {
  const Compute& compute = target.compute;
  if (target.release.framework != spec.framework ||
      !spec.torch_versions.admits(target.release.version) ||
      (compute.backend == Backend::cuda && !spec.cuda_versions.admits(compute.version))) {
    return std::nullopt;
  }
  Variant variant{.name = target.name(),
                  .backend = compute.backend,
                  .framework = spec.framework,
                  .target = target,
                  .kernels = kernels_for(spec, compute)};
  if (const auto abi = spec.stable_abi.find(compute.backend); abi != spec.stable_abi.end()) {
    if (!VersionRange{.min = abi->second}.admits(target.release.version)) {
      return std::nullopt;
    }
    variant.stable_abi = abi->second;
    variant.name = target.stable_abi_name(abi->second);
  }
  return variant;
}

// Every variant of the backend within the spec's bounds, oldest first.
Variants candidates_for(const Spec& spec, const Catalog& catalog, Backend backend) {
  if (is_python_only(spec, backend)) {
    return {python_only_variant(backend)};
  }
  Variants variants;
  for (const Target& target : catalog.targets) {
    if (target.compute.backend == backend) {
      if (auto variant = compiled_variant(spec, target)) {
        variants.push_back(std::move(*variant));
      }
    }
  }
  return variants;
}

bool is_among_newest(const Target& target, const std::vector<const Target*>& peers) {
  std::set<Version> newer;
  for (const Target* peer : peers) {
    if (peer->exercised != Exercised::never && peer->compute.backend == target.compute.backend &&
        peer->release.framework == target.release.framework &&
        peer->release.version > target.release.version) {
      newer.insert(peer->release.version);
    }
  }
  return target.own || (target.exercised != Exercised::never && newer.size() < default_releases);
}

Variants default_set(const Variants& candidates) {
  std::vector<const Target*> targets;
  for (const Variant& variant : candidates) {
    targets.push_back(&variant.target);
  }
  Variants chosen;
  for (const Variant& variant : candidates) {
    if (!variant.is_compiled() || is_among_newest(variant.target, targets)) {
      chosen.push_back(variant);
    }
  }
  return chosen;
}

// A stable-ABI variant also answers to the name of the row that builds it.
bool matches_any(const Variant& variant, const Strings& patterns) {
  return std::ranges::any_of(patterns, [&](const std::string& pattern) {
    return glob_matches(pattern, variant.name) ||
           (variant.stable_abi && glob_matches(pattern, variant.target.name()));
  });
}

Strings patterns_of(const std::vector<Entry>& entries) {
  Strings patterns;
  for (const Entry& entry : entries) {
    patterns.push_back(entry.text);
  }
  return patterns;
}

Variants filter(Variants variants, const Settings& settings, const Selection& selection) {
  const auto keep_matching = [&](const Strings& patterns, bool wanted) {
    std::erase_if(variants, [&](const Variant& v) { return matches_any(v, patterns) != wanted; });
  };
  if (!selection.patterns.empty()) {
    keep_matching(selection.patterns, true);
  } else if (!selection.all && !selection.runtime) {
    if (settings.include_variants.empty()) {
      variants = default_set(variants);
    } else {
      keep_matching(patterns_of(settings.include_variants), true);
    }
    keep_matching(patterns_of(settings.exclude_variants), false);
  }
  if (selection.runtime) {
    std::erase_if(variants, [&](const Variant& v) { return !selection.runtime->can_load(v); });
  }
  return variants;
}

// Rows that share a stable-ABI name yield one variant: the newest that has been exercised.
Variants one_per_name(const Variants& variants) {
  const auto is_untried = [](const Variant& variant) {
    return variant.target.exercised == Exercised::never && !variant.target.own;
  };
  Variants unique;
  for (const Variant& variant : variants) {
    const auto same = std::ranges::find(unique, variant.name, &Variant::name);
    if (same == unique.end()) {
      unique.push_back(variant);
    } else if (!is_untried(variant) || is_untried(*same)) {
      *same = variant;
    }
  }
  return unique;
}

// Bounds on kernels are lower bounds, so some single variant compiles all that any of them can.
// Among equals it takes the one that loads in the Torch that pip installs.
Variant quickest(const Variants& variants, const Spec& spec, const GpuArchs& archs) {
  return *std::ranges::max_element(variants, {}, [&](const Variant& variant) {
    const Target& target = variant.target;
    return std::tuple(can_build_all(spec, target.compute, archs), variant.kernels.size(),
                      target.own, target.exercised != Exercised::never, target.release.version,
                      !target.is_derived(), target.compute.version);
  });
}

std::string why_none(const Spec& spec, const Catalog& catalog, Backend backend,
                     const Variants& candidates) {
  if (std::ranges::none_of(catalog.targets, [&](const Target& target) {
        return target.compute.backend == backend && target.release.framework == spec.framework;
      })) {
    return fmt::format("kbuild has no {} toolchain for [{}] on {}", backend_name(backend),
                       framework_name(spec.framework), platform_suffix);
  }
  if (candidates.empty()) {
    return "no toolchain lies within the spec's version bounds";
  }
  return fmt::format(
      "none of its variants is in the default set; --variant can name one, such as {}",
      candidates.back().name);
}

void drop_empty_variants(const Spec& spec, Variants& variants, Plan& plan) {
  std::erase_if(variants, [&](const Variant& variant) {
    const bool empty = variant.kernels.empty() && has_kernels(spec, variant.backend);
    if (empty) {
      plan.skipped.push_back({.name = variant.name,
                              .backend = variant.backend,
                              .reason = "the cuda-minver of every kernel is above this toolkit"});
    }
    return empty;
  });
}

void note_left_out_kernels(const Spec& spec, const Variant& variant, Plan& plan) {
  for (const Component& kernel : spec.kernels) {
    if (kernel.backend == variant.backend && kernel.cuda_minver &&
        !std::ranges::contains(variant.kernels, kernel.name, &Component::name)) {
      append_missing(plan.notices,
                     {fmt::format("[{}] is left out of {}: it needs CUDA {}", kernel.name,
                                  variant.target.compute.name, kernel.cuda_minver->text())});
    }
  }
}

void check_patterns(const Project& project, const Selection& selection,
                    const std::map<Backend, Variants>& candidates) {
  Strings names;
  Strings aliases;
  for (const auto& [backend, variants] : candidates) {
    for (const Variant& variant : variants) {
      append_missing(names, {variant.name});
      if (variant.stable_abi) {
        aliases.push_back(variant.target.name());
      }
    }
  }
  append(names, aliases);
  for (const std::string& pattern : selection.patterns) {
    require_match(pattern, names);
  }
  for (const auto* filters :
       {&project.settings.include_variants, &project.settings.exclude_variants}) {
    for (const Entry& pattern : *filters) {
      require_match(pattern.text, names, pattern.where);
    }
  }
}

}  // namespace

void require_match(const std::string& pattern, const Strings& names,
                   const std::optional<Location>& where) {
  if (std::ranges::none_of(names, [&](const auto& name) { return glob_matches(pattern, name); })) {
    throw Error(fmt::format("no variant matches '{}'", pattern),
                {.where = where, .hint = suggest(pattern, names)});
  }
}

bool is_default(const Target& target, const Catalog& catalog) {
  std::vector<const Target*> peers;
  for (const Target& peer : catalog.targets) {
    peers.push_back(&peer);
  }
  return target.release.framework == Framework::torch && is_among_newest(target, peers);
}

Plan select_variants(const Project& project, const Catalog& catalog, const Selection& selection) {
  const Spec& spec = project.spec;
  check_catalog_names(project, catalog);
  std::map<Backend, Variants> candidates;
  for (const Backend backend : spec.backends) {
    candidates[backend] = candidates_for(spec, catalog, backend);
  }
  check_patterns(project, selection, candidates);

  Plan plan;
  for (const Backend backend : selection.backends) {
    if (!contains(spec.backends, backend)) {
      plan.skipped.push_back({.name = backend_name(backend),
                              .backend = backend,
                              .reason = "the spec's general.backends does not list it"});
    }
  }
  std::vector<Backend> backends = selection.backends;
  if (selection.runtime && backends.empty() && selection.patterns.empty()) {
    backends = {selection.runtime->preferred_backend(spec.backends)};
  }
  for (const auto& [backend, all] : candidates) {
    if (!backends.empty() && !contains(backends, backend)) {
      continue;
    }
    Variants variants = one_per_name(filter(all, project.settings, selection));
    if (selection.runtime && !variants.empty()) {
      variants = {variants.back()};
    }
    if (variants.empty() && selection.patterns.empty() && !selection.runtime) {
      plan.skipped.push_back({.name = backend_name(backend),
                              .backend = backend,
                              .reason = why_none(spec, catalog, backend, all)});
    }
    if (selection.quick && !variants.empty()) {
      variants = {quickest(variants, spec, selection.archs)};
    }
    drop_empty_variants(spec, variants, plan);
    append(plan.variants, variants);
  }
  if (selection.runtime && plan.variants.empty()) {
    throw Error(fmt::format("no variant of this kernel loads in {}", selection.runtime->describe()),
                {.hint = "see `kbuild list-variants --all`; `kbuild toolchain import` adds a Torch "
                         "that the catalog lacks"});
  }
  for (Variant& variant : plan.variants) {
    if (variant.is_compiled()) {
      note_left_out_kernels(spec, variant, plan);
      add_libraries(project, catalog, variant);
    }
  }
  return plan;
}

}  // namespace kbuild
