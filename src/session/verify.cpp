#include "session/verify.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "audit/built_tree.hpp"
#include "session/compiling.hpp"
#include "tree/metadata.hpp"
#include "tree/variant_tree.hpp"
#include "variant/architectures.hpp"
#include "variant/variant_name.hpp"

namespace kbuild {
namespace {

struct Original {
  fs::path folder;
  FileSet files;
  Provenance provenance;
};

using Originals = std::map<std::string, Original>;

Originals read_originals(const fs::path& built, const Selection& selection) {
  const std::vector<Backend>& backends = selection.backends;
  Originals originals;
  Strings names;
  for (const fs::path& folder : find_built_variants(built)) {
    const std::string name = folder.filename();
    names.push_back(name);
    const auto backend =
        backend_name.parse(read_metadata(folder)["backend"]["type"].get<std::string>());
    const Machine* machine =
        find_machine(VariantName::parse(name).value_or(VariantName{}).platform);
    if ((!backends.empty() && !contains(backends, backend)) ||
        (!selection.platforms.empty() && machine != nullptr &&
         !contains(selection.platforms, machine)) ||
        (!selection.patterns.empty() &&
         std::ranges::none_of(selection.patterns,
                              [&](const auto& glob) { return glob_matches(glob, name); }))) {
      continue;
    }
    if (const auto option = unreleasable_option(read_metadata(folder))) {
      throw Error(
          fmt::format("{} is a {} build, which is never released", folder.string(), *option),
          {.hint = fmt::format("build it again without {}, or delete it", *option)});
    }
    FileSet files = read_variant_folder(folder);
    const auto provenance = read_provenance(files);
    if (!provenance) {
      throw Error(
          fmt::format("{} has no {} that this kbuild can read", folder.string(), provenance_file),
          {.hint = "only kbuild's own variants can be verified; choose those with --variant"});
    }
    originals[name] = {.folder = folder, .files = std::move(files), .provenance = *provenance};
  }
  for (const std::string& pattern : selection.patterns) {
    require_match(pattern, names);
  }
  if (originals.empty()) {
    throw Error("no built variant is selected", {.hint = "there are " + join(names, ", ")});
  }
  return originals;
}

// The project as it is now, with the choices that the originals were built with.
PlannedBuild plan_again(const Host& host, ProjectRequest request, const Originals& originals) {
  request.selection = {};
  for (const auto& [name, original] : originals) {
    const std::string& target = original.provenance.target;
    request.selection.patterns.push_back(target.empty() ? name : target);
  }
  OpenProject open = open_project(host, request);
  std::vector<Variant>& variants = open.selected.variants;
  std::erase_if(variants,
                [&](const Variant& variant) { return !originals.contains(variant.name); });
  for (const auto& [name, original] : originals) {
    const auto variant = std::ranges::find(variants, name, &Variant::name);
    if (variant == variants.end()) {
      throw Error(fmt::format("the spec no longer gives the variant {}", name),
                  {.hint = "check out the commit that it was built from"});
    }
    adopt_binding(open.project.spec.binding, *variant);
    for (Component& kernel : variant->kernels) {
      if (original.provenance.archs.contains(kernel.name)) {
        kernel.archs = original.provenance.archs.at(kernel.name);
      }
    }
  }
  PlannedBuild planned = plan_build(host, pin_toolchains(std::move(open), request), request);
  for (Job& job : planned.jobs) {
    const Provenance& provenance = originals.at(job.variant.name).provenance;
    job.variant.omitted_archs = provenance.omitted_archs;
    job.cmake =
        generate_identified(planned.project, job.variant, job.toolchain, provenance.identity);
  }
  return planned;
}

Differences rebuild_and_compare(const Host& host, const BuildRequest& request,
                                const Originals& originals) {
  const PlannedBuild planned = plan_again(host, request.project, originals);
  fetch_toolchains(host, planned, request.project);
  const Compiled compiled = compile_here(host, planned, request);
  if (!std::ranges::all_of(compiled.jobs, &JobResult::finished)) {
    throw Error("the rebuild failed, so nothing was compared");
  }
  const Phase phase(host.reporter, "comparing the variants");
  Differences differences;
  for (const auto& jobs : jobs_by_variant(planned.jobs)) {
    const Original& original = originals.at(planned.jobs[jobs.front()].variant.name);
    const VariantTree rebuilt = assemble_variant(
        planned.project, finished_jobs(planned, compiled, jobs), original.provenance.identity);
    differences[original.folder] = compare_variants(original.files, rebuilt.files);
  }
  return differences;
}

}  // namespace

Differences verify_variants(const Host& host, BuildRequest request, const fs::path& built) {
  request.no_cache = true;
  request.plain = true;
  request.remote_cache.reset();
  // The option holds for a whole build, so the variants that had it are rebuilt by themselves.
  std::map<bool, Originals> by_keep_temps;
  for (const auto& entry : read_originals(built, request.project.selection)) {
    by_keep_temps[entry.second.provenance.identity.keeps_temps].insert(entry);
  }
  Differences differences;
  for (const auto& [keeps_temps, originals] : by_keep_temps) {
    request.project.keep_temps = keeps_temps;
    differences.merge(rebuild_and_compare(host, request, originals));
  }
  return differences;
}

}  // namespace kbuild
