#include <fmt/format.h>

#include <algorithm>

#include "audit/built_tree.hpp"
#include "audit/difference.hpp"
#include "commands.hpp"
#include "compile_phase.hpp"
#include "tree/metadata.hpp"
#include "tree/variant_tree.hpp"
#include "variant/architectures.hpp"

namespace kbuild {
namespace {

struct Arguments {
  BuildArguments build;
  std::string against;
};

struct Original {
  fs::path folder;
  FileSet files;
  Provenance provenance;
};

using Originals = std::map<std::string, Original>;

Originals read_originals(const Arguments& arguments) {
  const ProjectArguments& project = arguments.build.project;
  const std::vector<Backend> backends = parse_backends(project.backends);
  Originals originals;
  Strings names;
  for (const fs::path& folder :
       find_built_variants(arguments.against.empty() ? project.folder : arguments.against)) {
    const std::string name = folder.filename();
    names.push_back(name);
    const auto backend =
        backend_name.parse(read_metadata(folder)["backend"]["type"].get<std::string>());
    if ((!backends.empty() && !contains(backends, backend)) ||
        (!project.variants.empty() && std::ranges::none_of(project.variants, [&](const auto& glob) {
          return glob_matches(glob, name);
        }))) {
      continue;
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
  for (const std::string& pattern : project.variants) {
    require_match(pattern, names);
  }
  if (originals.empty()) {
    throw Error("no built variant is selected", {.hint = "there are " + join(names, ", ")});
  }
  return originals;
}

// The project as it is now, with the choices that the originals were built with.
Workspace reopen(const Context& context, ProjectArguments arguments, const Originals& originals) {
  arguments.variants.clear();
  arguments.backends.clear();
  for (const auto& [name, original] : originals) {
    const std::string& target = original.provenance.target;
    arguments.variants.push_back(target.empty() ? name : target);
  }
  Workspace workspace = open_project(context, arguments);
  std::vector<Variant>& variants = workspace.plan.variants;
  std::erase_if(variants,
                [&](const Variant& variant) { return !originals.contains(variant.name); });
  for (const auto& [name, original] : originals) {
    const auto variant = std::ranges::find(variants, name, &Variant::name);
    if (variant == variants.end()) {
      throw Error(fmt::format("the spec no longer gives the variant {}", name),
                  {.hint = "check out the commit that it was built from"});
    }
    adopt_binding(workspace.project.spec.binding, *variant);
    for (Component& kernel : variant->kernels) {
      if (original.provenance.archs.contains(kernel.name)) {
        kernel.archs = original.provenance.archs.at(kernel.name);
      }
    }
  }
  assign_architectures(variants, {}, context.host.reporter);
  resolve_toolchains(workspace, arguments);
  for (Job& job : workspace.jobs) {
    job.cmake = generate_identified(workspace.project, job.variant, job.toolchain,
                                    originals.at(job.variant.name).provenance.identity);
  }
  return workspace;
}

std::string describe(const fs::path& folder, const VariantDifference& difference) {
  if (difference.files.empty()) {
    return fmt::format("{}: identical\n", folder.string());
  }
  std::string text = fmt::format("{}: differs\n", folder.string());
  for (const FileDifference& file : difference.files) {
    text += fmt::format("  {}: {}\n", file.kind, file.file);
    text +=
        file.sections.empty() ? "" : fmt::format("    in sections {}\n", join(file.sections, " "));
    text +=
        file.archs.empty() ? "" : fmt::format("    in the code for {}\n", join(file.archs, " "));
  }
  for (const std::string& input : difference.inputs) {
    text += fmt::format("  because {} differs\n", input);
  }
  if (difference.inputs.empty()) {
    text +=
        "  no recorded input differs: the variant was changed after its build, or the build "
        "does not repeat\n";
  }
  return text;
}

Json to_json(const fs::path& folder, const VariantDifference& difference) {
  Json files = Json::array();
  for (const FileDifference& file : difference.files) {
    files.push_back({{"file", file.file},
                     {"kind", file.kind},
                     {"sections", file.sections},
                     {"archs", file.archs}});
  }
  return {{"name", folder.filename()},
          {"path", fs::absolute(folder).lexically_normal()},
          {"identical", difference.files.empty()},
          {"files", files},
          {"inputs", difference.inputs}};
}

using Differences = std::map<std::string, VariantDifference>;

Differences rebuild_and_compare(const Context& context, BuildArguments arguments,
                                const Originals& originals) {
  const Workspace workspace = reopen(context, arguments.project, originals);
  fetch_toolchains(context, workspace, arguments.project);
  arguments.no_cache = true;
  arguments.plain = true;
  const BuildResult result = compile_workspace(context, workspace, arguments, nullptr).result;
  if (!std::ranges::all_of(result.jobs, &JobResult::finished)) {
    throw Error("the rebuild failed, so nothing was compared");
  }
  Differences differences;
  for (std::size_t i = 0; i < result.jobs.size(); ++i) {
    const Job& job = workspace.jobs[i];
    const Original& original = originals.at(job.variant.name);
    const VariantTree rebuilt = assemble_variant(workspace.project, job, result.jobs[i].library,
                                                 original.provenance.identity);
    differences[job.variant.name] = compare_variants(original.files, rebuilt.files);
  }
  return differences;
}

int verify(const Context& context, Arguments arguments) {
  const Originals originals = read_originals(arguments);
  // The option holds for a whole build, so the variants that had it are rebuilt by themselves.
  std::map<bool, Originals> by_keep_temps;
  for (const auto& entry : originals) {
    by_keep_temps[entry.second.provenance.identity.keeps_temps].insert(entry);
  }
  Differences differences;
  for (const auto& [keeps_temps, group] : by_keep_temps) {
    arguments.build.project.keep_temps = keeps_temps;
    differences.merge(rebuild_and_compare(context, arguments.build, group));
  }
  bool identical = true;
  Json variants = Json::array();
  std::string text;
  for (const auto& [name, difference] : differences) {
    identical &= difference.files.empty();
    variants.push_back(to_json(originals.at(name).folder, difference));
    text += describe(originals.at(name).folder, difference);
  }
  context.print({{"ok", identical}, {"variants", variants}}, text);
  return identical ? 0 : 1;
}

}  // namespace

void add_verify(CommandLine& root) {
  const auto arguments = std::make_shared<Arguments>();
  CommandLine command =
      root.subcommand("verify", "Rebuild with no cache and no speed-up, and compare the bytes");
  ProjectArguments& project = arguments->build.project;
  project.add_folder(command);
  command.option("--against", "FOLDER", arguments->against,
                 "The variants to compare with (default: DIR/build)");
  command.repeated("--variant", "GLOB", project.variants, "Only these of them; may be repeated");
  command.ignore_case("--variant");
  command.repeated("--backend", "LIST", project.backends, "Only these backends, such as cuda,rocm");
  project.add_fetch_options(command);
  arguments->build.add_run_options(command);
  command.json_flag();
  command.on_run([arguments](Context& context) { return verify(context, *arguments); });
}

}  // namespace kbuild
