#include "session/check.hpp"

#include <algorithm>

#include "audit/built_tree.hpp"
#include "audit/variant_audit.hpp"
#include "release/staleness.hpp"
#include "session/source_audit.hpp"
#include "testing/load_check.hpp"
#include "tree/metadata.hpp"

namespace kbuild {
namespace {

Findings check_variant(const Host& host, const std::optional<PinnedProject>& pinned,
                       const fs::path& folder, const SparePython& spare, bool load) {
  const FileSet files = read_variant_folder(folder);
  const LayerFolders layers = layers_for(host.store, folder.filename(), files);
  for (const auto& [mount, root] : layers) {
    host.store.check_layer(host.store.layer_holding(root).value());
  }
  Findings findings = audit_variant(folder, files, layers);
  if (std::ranges::contains(findings, "metadata", &Finding::check)) {
    return findings;
  }
  if (load) {
    append(findings, check_load(host, folder, files,
                                {.catalog = pinned ? pinned->catalog : builtin_catalog(),
                                 .project = pinned ? &pinned->project : nullptr,
                                 .python = spare.python,
                                 .offline = spare.offline}));
  }
  if (!pinned || pinned->project.spec.is_extension()) {
    append(findings, audit_built_python(host, folder, files, spare));
  }
  if (!pinned) {
    return findings;
  }
  return without_ignored(std::move(findings), pinned->project.settings.ignored_checks);
}

}  // namespace

CheckOutcome check_project(const Host& host, const CheckRequest& request) {
  const fs::path& folder = request.project.folder;
  const SparePython spare{.python = request.python.empty() ? "" : find_python(host, request.python),
                          .offline = request.project.offline};
  CheckOutcome outcome{.has_project = !spec_files_in(folder).empty()};
  std::optional<PinnedProject> pinned;
  if (outcome.has_project) {
    OpenProject open = open_project(host, request.project);
    open.selected.variants.clear();
    pinned = pin_toolchains(std::move(open), request.project);
    outcome.findings = audit_sources(host, *pinned, spare);
  }
  const Phase phase(host.reporter, "checking the variants");
  outcome.variants =
      pinned && !request.load ? built_variants_in(folder) : find_built_variants(folder);
  for (const fs::path& variant : outcome.variants) {
    append(outcome.findings, check_variant(host, pinned, variant, spare, request.load));
  }
  append(outcome.findings, without_ignored(check_staleness(folder, outcome.variants),
                                           pinned ? pinned->project.settings.ignored_checks
                                                  : std::vector<IgnoredCheck>{}));
  return outcome;
}

}  // namespace kbuild
