#include "release/staleness.hpp"

#include <fmt/format.h>

#include "audit/built_tree.hpp"
#include "release/version_guard.hpp"
#include "spec/inputs.hpp"
#include "toolchain/lock_file.hpp"
#include "tree/variant_record.hpp"

namespace kbuild {
namespace {

// What became of each file, by path in the project.
using SourceChanges = std::map<std::string, std::string>;

SourceChanges changes_since(const Provenance& provenance, const Project& project,
                            Untracked untracked) {
  SourceChanges changes;
  const FileSet inputs = inputs_of(project);
  for (const auto& [path, blob] : inputs) {
    const auto recorded = provenance.sources.find(path);
    if (recorded == provenance.sources.end()) {
      const bool was_left_out = untracked == Untracked::take && project.unversioned.contains(path);
      // Earlier releases shipped no licence files.
      if (!was_left_out &&
          (!project.licenses.contains(path) || provenance.kbuild >= Version(0, 6))) {
        changes[path] = "added";
      }
    } else if (recorded->second != blob.digest().hex()) {
      changes[path] = "changed";
    }
  }
  for (const std::string& path : keys_of(provenance.sources)) {
    if (!inputs.contains(path)) {
      changes[path] = project.unversioned.contains(path) ? "not tracked by git" : "removed";
    }
  }
  // The lock grows with each variant that is built, so only the layers that this one used count.
  for (const auto& [layer, packages] : read_lock(project).value_or(Lock{}).pins) {
    std::set<std::string> hashes;
    for (const Package& package : packages) {
      hashes.insert(package.hash);
    }
    if (provenance.pins.contains(layer) && provenance.pins.at(layer) != hashes) {
      changes[std::string(lock_file)] = "changed";
    }
  }
  return changes;
}

std::string listed(const SourceChanges& changes) {
  Strings parts;
  for (const auto& [path, change] : changes) {
    parts.push_back(fmt::format("{} ({})", path, change));
  }
  return join(parts, ", ");
}

using Records = std::map<std::string, Provenance>;  // By the variant's folder.

// The stale variants, grouped by what has changed since they were built.
std::map<std::string, Strings> stale_variants(const Records& variants, const fs::path& folder,
                                              Untracked untracked) {
  std::map<std::string, Strings> groups;
  if (variants.empty()) {
    return groups;
  }
  try {
    const Project project = load_project(folder, untracked);
    for (const auto& [name, provenance] : variants) {
      if (const SourceChanges changes = changes_since(provenance, project, untracked);
          !changes.empty()) {
        groups[listed(changes)].push_back(name);
      }
    }
  } catch (const Error& error) {
    // It could be read when they were built.
    return {{error.what(), keys_of(variants)}};
  }
  return groups;
}

// Every builder copies the Python files as they are, so those can show that a variant is stale.
Strings with_other_python(const ReleaseTree& tree, const Strings& names, const fs::path& folder) {
  Strings lines;
  try {
    const Project project = load_project(folder);
    for (const std::string& name : has_kernel_package(project.spec) ? names : Strings{}) {
      const BuiltVariant& variant = tree.variants.at(name);
      SourceChanges changes;
      for (const auto& [path, blob] : api_files(variant.files, variant.metadata)) {
        const auto own = project.package.find(path);
        if (own != project.package.end() && own->second.digest() != blob.digest()) {
          changes[package_folder(project.spec) + "/" + path] = "changed";
        }
      }
      if (!changes.empty()) {
        lines.push_back(fmt::format("{}: {}", variant.folder.string(), listed(changes)));
      }
    }
  } catch (const Error&) {
    // Another builder may take a project that kbuild cannot read.
    return {};
  }
  return lines;
}

bool is_project_of(const fs::path& folder, const fs::path& variant) {
  if (spec_files_in(folder).empty()) {
    return false;
  }
  try {
    return read_spec(parse_spec_file(find_spec_file(folder))).name ==
           read_metadata(variant).at("name").get<std::string>();
  } catch (const Error&) {
    return variant.parent_path() == folder / "build";
  }
}

}  // namespace

Findings check_staleness(const fs::path& folder, const std::vector<fs::path>& variants) {
  const auto project = project_beside(folder);
  if (!project) {
    return {};
  }
  Findings findings;
  Records recorded;
  for (const fs::path& variant : variants) {
    if (auto provenance = read_provenance_in(variant)) {
      recorded.emplace(variant, std::move(*provenance));
    } else {
      findings.push_back({.check = "stale",
                          .severity = Severity::note,
                          .message = "records no sources, so it may be stale",
                          .folder = variant});
    }
  }
  for (const auto& [changes, names] : stale_variants(recorded, *project, Untracked::take)) {
    for (const std::string& name : names) {
      findings.push_back({.check = "stale",
                          .severity = Severity::warning,
                          .message = "is older than the project's sources: " + changes,
                          .folder = name});
    }
  }
  return findings;
}

std::optional<fs::path> project_beside(const fs::path& folder) {
  if (!spec_files_in(folder).empty()) {
    return folder;
  }
  const std::vector<fs::path> variants = built_variants_in(folder);
  if (variants.empty()) {
    return std::nullopt;
  }
  const fs::path& variant = variants.front();
  for (const fs::path& start : {fs::absolute(variant).lexically_normal(), fs::canonical(variant)}) {
    for (fs::path above = start; above.has_relative_path();) {
      above = above.parent_path();
      // A package is a finished release, wherever it is kept.
      if (fs::exists(above / manifest_file)) {
        return std::nullopt;
      }
      if (is_project_of(above, start)) {
        return above;
      }
    }
  }
  return std::nullopt;
}

void refuse_stale(const ReleaseTree& tree, Gate& gate, Reporter& reporter) {
  if (!tree.project) {
    return;
  }
  Records recorded;
  Strings unrecorded;
  for (const auto& [name, variant] : tree.variants) {
    if (auto provenance = read_provenance(variant.files)) {
      recorded.emplace(variant.folder, std::move(*provenance));
    } else {
      unrecorded.push_back(name);
    }
  }
  Strings lines;
  if (!unrecorded.empty()) {
    lines = with_other_python(tree, unrecorded, *tree.project);
    reporter.warning("these record no sources, so they may be stale: " + join(unrecorded, ", "));
  }
  for (const auto& [changes, names] :
       stale_variants(recorded, *tree.project, Untracked::leave_out)) {
    lines.push_back(fmt::format("{}: {}", join(names, ", "), changes));
  }
  if (!lines.empty()) {
    gate.refuse(
        {.message = "these are stale, built from different sources than the project has now",
         .lines = lines,
         .remedy = "build them again, delete them",
         .overruled_by = &Tolerance::stale});
  }
}

}  // namespace kbuild
