#include "session/release_checks.hpp"

#include <fmt/format.h>

#include "audit/built_tree.hpp"
#include "audit/variant_audit.hpp"
#include "release/extras.hpp"
#include "release/signature.hpp"
#include "release/staleness.hpp"
#include "release/version_guard.hpp"
#include "session/source_audit.hpp"
#include "tree/metadata.hpp"
#include "tree/provenance.hpp"

namespace kbuild {
namespace {

// File times cannot tell which is newer: Nix sets them all to 1970, and a copy to the present.
void refuse_rival_trees(const fs::path& folder, Gate& gate) {
  const auto contents = [&](const char* name) {
    std::map<fs::path, std::string> metadata;
    for (const fs::path& variant : variants_directly_in(folder / name)) {
      metadata[variant.filename()] = read_file(variant / metadata_file);
    }
    return metadata;
  };
  const auto built = contents("build");
  const auto result = contents("result");
  if (!built.empty() && !result.empty() && built != result) {
    gate.refuse(
        {.message = fmt::format("{} and {} hold different builds",
                                (folder / "build").lexically_normal().string(),
                                (folder / "result").lexically_normal().string()),
         .remedy = "name the one that you mean in place of the project, or remove the other"});
  }
}

// Whether a build that had all of today's checks has passed these very files.
bool was_audited(const BuiltVariant& variant) {
  const auto provenance = read_provenance(variant.files);
  return provenance && provenance->kbuild >= Version(0, 10) &&
         std::ranges::all_of(provenance->subjects,
                             [&](const auto& subject) {
                               const auto file = variant.files.find(subject.first);
                               return file != variant.files.end() &&
                                      file->second.digest().hex() == subject.second;
                             }) &&
         variant.files.size() ==
             provenance->subjects.size() + 2 + variant.files.count(std::string(signature_file));
}

// The variants of one build have the same package, but for the name of their library.
std::string python_key(const BuiltVariant& variant) {
  KeyHasher key("package 1");
  hash_files(key, api_files(variant.files, variant.metadata));
  return key.finish().hex();
}

void refuse_failing(const Host& host, Gate& gate, const ReleaseTree& tree) {
  std::map<std::string, Findings> of_python;
  Findings errors;
  Strings failing;
  for (const auto& [name, variant] : tree.variants) {
    const bool audited = was_audited(variant);
    Findings findings = audit_variant(
        variant.folder, variant.files,
        audited ? std::nullopt : std::optional(layers_for(host.store, name, variant.files)));
    bool fails = false;
    if ((!audited || variant.metadata.contains("extension")) &&
        !std::ranges::contains(findings, "metadata", &Finding::check)) {
      const auto [known, is_new] = of_python.try_emplace(python_key(variant));
      if (is_new) {
        known->second = audit_built_python(host, variant.folder, variant.files, {});
        append(findings, known->second);
      }
      fails = has_errors(known->second);
    }
    if (fails || has_errors(findings)) {
      failing.push_back(name);
    }
    for (const Finding& finding : findings) {
      if (finding.severity == Severity::error) {
        errors.push_back(finding);
      } else if (finding.check == "unverified-python") {
        host.reporter.warning(fmt::format("{}: {}", name, finding.message));
      }
    }
  }
  if (!failing.empty()) {
    constexpr std::size_t shown = 20;
    gate.refuse({.message = "these fail a check: " + join(failing, ", "),
                 .lines = split(describe(errors, shown), "\n"),
                 .remedy = "mend them and build again",
                 .overruled_by = &Tolerance::failing});
  }
}

void refuse_trials(Gate& gate, const ReleaseTree& tree) {
  std::map<std::string, Strings> by_option;
  Strings debug;
  Strings narrowed;
  for (const auto& [name, variant] : tree.variants) {
    const Provenance provenance = read_provenance(variant.files).value_or(Provenance{});
    if (const auto option = unreleasable_option(variant.metadata)) {
      by_option[*option].push_back(variant.folder);
      continue;
    }
    if (provenance.identity.options.debug && !provenance.target.empty()) {
      debug.push_back(name);
    }
    // A tree from --split-archs goes to a branch that is named for its one GPU.
    if (!provenance.omitted_archs.empty() && !tree.arch) {
      narrowed.push_back(
          fmt::format("{} lacks {}", name, join(texts_of(provenance.omitted_archs), ", ")));
    }
  }
  for (const auto& [option, folders] : by_option) {
    gate.refuse({.message = fmt::format("each of these is a {} build, which is never released: {}",
                                        option, join(folders, ", ")),
                 .remedy = fmt::format("build them again without {}, or delete them", option)});
  }
  if (!debug.empty()) {
    gate.refuse({.message = "these are --debug builds, with no optimisation: " + join(debug, ", "),
                 .remedy = "build them again without --debug",
                 .overruled_by = &Tolerance::debug});
  }
  if (!narrowed.empty()) {
    gate.refuse({.message = "these were built for fewer GPUs than the spec declares",
                 .lines = narrowed,
                 .remedy = "build them again without --gpu-arch, list fewer GPUs in the spec",
                 .overruled_by = &Tolerance::fewer_archs});
  }
}

// A variant records only that it is dirty, so the files are named from the project as it is now.
std::optional<Strings> uncommitted_now(const Host& host, const ReleaseTree& tree) {
  try {
    return tree.project.transform(
        [&](const fs::path& folder) { return uncommitted_inputs(host, load_project(folder)); });
  } catch (const Error&) {
    throw_if_stopped(host.stop);
    return std::nullopt;
  }
}

void refuse_dirty(const Host& host, Gate& gate, const ReleaseTree& tree) {
  Strings dirty;
  Strings unknown;
  bool outside_git = false;
  for (const auto& [name, variant] : tree.variants) {
    const std::optional<GitState>& git = variant.origin.git;
    if (git && git->dirty) {
      (git->unknown ? unknown : dirty).push_back(name);
    }
    outside_git |= !git;
  }
  if (!dirty.empty()) {
    const auto files = uncommitted_now(host, tree);
    gate.refuse({.message = "these were built from uncommitted changes: " + join(dirty, ", "),
                 .lines = files.value_or(Strings{}),
                 .remedy = files && files->empty() ? "all is committed by now, so build again"
                                                   : "commit and build again",
                 .overruled_by = &Tolerance::dirty});
  }
  if (!unknown.empty()) {
    gate.refuse({.message = "these may hold uncommitted changes, as their build could not tell: " +
                            join(unknown, ", "),
                 .remedy = "build again and heed the warning about git",
                 .overruled_by = &Tolerance::dirty});
  }
  if (outside_git) {
    host.reporter.warning("the project was built outside git, so no commit says what is released");
  }
}

}  // namespace

ReleaseTree read_for_release(const Host& host, Gate& gate, const fs::path& folder,
                             const std::optional<fs::path>& project, const Strings& only) {
  refuse_rival_trees(folder, gate);
  ReleaseTree tree = read_release_tree(folder, only);
  tree.project = project ? project : project_beside(folder);
  refuse_stale(tree, gate, host.reporter);
  keep_intended_extras(tree, host.reporter);
  return tree;
}

void check_fitness(const Host& host, Gate& gate, const ReleaseTree& tree) {
  refuse_failing(host, gate, tree);
  refuse_trials(gate, tree);
  refuse_dirty(host, gate, tree);
  Strings signatures;
  for (const auto& [name, variant] : tree.variants) {
    if (has_outdated_signature(variant)) {
      signatures.push_back(variant.folder / signature_file);
    }
  }
  if (!signatures.empty()) {
    gate.refuse(
        {.message = fmt::format("each of these is no signature of the {} beside it", metadata_file),
         .lines = signatures,
         .remedy = "run `kbuild sign` again, or delete them"});
  }
}

}  // namespace kbuild
