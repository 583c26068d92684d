#include "session/planning.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include "audit/finding.hpp"
#include "session/dev_request.hpp"
#include "spec/flags.hpp"
#include "testing/python_environment.hpp"
#include "toolchain/fetch.hpp"
#include "toolchain/imports.hpp"
#include "toolchain/lock_file.hpp"
#include "variant/architectures.hpp"
#include "variant/earlier_catalog.hpp"

namespace kbuild {
namespace {

void tell_of_raised_standards(const std::vector<Job>& jobs, Reporter& reporter) {
  Strings tables;
  for (const Job& job : jobs) {
    for (const CompileGroup& group : job.cmake.groups) {
      append_missing(tables, group.has_raised_standard ? group.components : Strings{});
    }
  }
  if (!tables.empty()) {
    reporter.notice(fmt::format(
        "from 2.14 on, Torch's headers need C++20, so the sources of [{}] that include them get "
        "that in place of their own -std",
        join(tables, "], [")));
  }
}

}  // namespace

fs::path find_python(const Host& host, const std::string& name) {
  if (name.contains('/')) {
    return fs::absolute(name);
  }
  const auto found = find_on_path(host.environment, name);
  if (!found) {
    throw Error(fmt::format("{} is not on PATH", name),
                {.hint = "give its path with --for-python"});
  }
  return *found;
}

OpenProject open_project(const Host& host, const ProjectRequest& request) {
  const Phase phase(host.reporter, "reading the project");
  Selection selection = request.selection;
  OpenProject open{.project = load_project(
                       request.folder, request.options.dev ? Untracked::take : request.untracked)};
  const std::optional<Lock> lock = read_lock(open.project);
  open.locked = lock.value_or(Lock{}).pins;
  // Not even an update can take a lock from a newer kbuild.
  open.catalog = lock ? catalog_as_of(builtin_matrix(), lock->catalog, keys_of(lock->pins))
                      : builtin_catalog();
  if (request.newest_catalog) {
    open.catalog = builtin_catalog();
  }
  require_known_checks(open.project.settings.ignored_checks);
  ImportedSdks imported;
  for (const auto& [name, import] : read_imports(host.store)) {
    imported.emplace(name, import.facts);
    open.imports.push_back(import.layer);
  }
  add_own_toolchains(open.catalog, open.project, imported);
  if (!request.for_python.empty()) {
    selection.runtime = inspect_python(host, find_python(host, request.for_python));
  }
  Reporter& reporter = host.reporter;
  for (const std::string& text : open.project.warnings) {
    reporter.warning(text);
  }
  selection.quick |= request.options.dev;
  open.selected = select_variants(open.project, open.catalog, selection);
  if (request.options.dev) {
    keep_most_runnable(open.selected, selection.archs);
    require_chosen_gpu(open.selected.variants.front(), selection.archs);
    open.selected.skipped.clear();
  }
  for (const std::string& text : open.selected.notices) {
    reporter.notice(text);
  }
  for (const Skipped& skipped : open.selected.skipped) {
    reporter.notice(fmt::format("skipped {}: {}", skipped.name, skipped.reason));
  }
  return open;
}

PinnedProject pin_toolchains(OpenProject open, const ProjectRequest& request) {
  PinnedProject pinned{
      std::move(open)};  // NOLINT(modernize-use-designated-initializers): a base has no name
  LayerResolver resolver(pinned.locked);
  for (const LayerPtr& layer : pinned.imports) {
    resolver.add_imported(layer);
  }
  for (const Variant& variant : pinned.selected.variants) {
    pinned.toolchains.emplace(variant.name, resolver.toolchain_of(variant));
  }
  if (has_kernel_package(pinned.project.spec)) {
    pinned.python = Toolchain{.layers = {resolver.resolve("base")}};
  }
  pinned.used = resolver.used_pins();
  const Strings unlocked = differing_layers(pinned.locked, pinned.used);
  if (request.locked && !unlocked.empty()) {
    throw Error(
        fmt::format("--locked is set, but {} does not pin {}", lock_file, join(unlocked, ", ")),
        {.hint = "run `kbuild lock` with the same selection, and commit the result"});
  }
  return pinned;
}

BuildIdentity identity_of(const Host& host, const ProjectRequest& request) {
  return {.options = request.options,
          .sandboxed = host.runner.is_sandbox(),
          .keeps_temps = request.keep_temps};
}

PlannedBuild plan_build(const Host& host, PinnedProject pinned, const ProjectRequest& request) {
  const Phase phase(host.reporter, "generating the CMake projects");
  PlannedBuild planned{
      std::move(pinned)};  // NOLINT(modernize-use-designated-initializers): likewise
  std::vector<Variant> variants = planned.selected.variants;
  for (Variant& variant : variants) {
    adopt_binding(planned.project.spec.binding, variant);
    if (variant.is_compiled()) {
      require_flags_for(*variant.target.machine, planned.project.spec.binding);
      for (const Component& kernel : variant.kernels) {
        require_flags_for(*variant.target.machine, kernel);
      }
    }
  }
  assign_architectures(variants, request.selection.archs, host.reporter);
  for (Variant& variant : variants) {
    const Toolchain& toolchain = planned.toolchains.at(variant.name);
    std::set<std::string> modules;
    std::ranges::transform(variant.kernels, std::inserter(modules, modules.end()),
                           &Component::module);
    for (const std::string& module : modules.empty() ? std::set<std::string>{""} : modules) {
      variant.module = module;
      planned.jobs.push_back({.variant = variant,
                              .toolchain = toolchain,
                              .cmake = generate_identified(planned.project, variant, toolchain,
                                                           identity_of(host, request))});
    }
  }
  tell_of_raised_standards(planned.jobs, host.reporter);
  return planned;
}

PlannedBuild plan_build(const Host& host, const ProjectRequest& request) {
  return plan_build(host, pin_toolchains(open_project(host, request), request), request);
}

LockOutcome lock_project(const Host& host, const ProjectRequest& request) {
  const PinnedProject pinned = pin_toolchains(open_project(host, request), request);
  Lock lock = pinned.used_lock();
  for (const auto& [name, packages] : request.newest_catalog ? builtin_pins() : Pins{}) {
    if (pinned.locked.contains(name)) {
      lock.pins[name] = packages;
    }
  }
  LockOutcome outcome;
  if (read_lock(pinned.project).value_or(lock).catalog < lock.catalog) {
    outcome.moved_to = lock.catalog;
  }
  update_lock(pinned.project, lock);
  for (const std::string& name : differing_layers(pinned.locked, lock.pins)) {
    outcome.changed.emplace_back(name, pinned.locked.contains(name));
  }
  return outcome;
}

void fetch_toolchains(const Host& host, const PinnedProject& pinned,
                      const ProjectRequest& request) {
  std::vector<LayerPtr> layers = pinned.python.layers;
  for (const Variant& variant : pinned.selected.variants) {
    append(layers, pinned.toolchains.at(variant.name).needed_layers());
    if (variant.is_compiled() && !variant.target.is_from_project &&
        variant.target.exercised == Exercised::never) {
      host.reporter.warning(
          fmt::format("kbuild's authors have never exercised the toolchain of {}", variant.name));
    }
  }
  for (const std::string& name : pinned.catalog.never_exercised_layers) {
    if (std::ranges::contains(layers, name, &Layer::name)) {
      host.reporter.warning("kbuild's authors have never exercised the layer " + name);
    }
  }
  fetch_layers(host, layers, request.offline);
  if (differing_layers(pinned.locked, pinned.used).empty()) {
    return;
  }
  if (access(pinned.project.root.c_str(), W_OK) == 0) {
    update_lock(pinned.project, pinned.used_lock());
  } else {
    host.reporter.warning(fmt::format(
        "the project is read-only, so {} does not record this build's pins", lock_file));
  }
}

}  // namespace kbuild
