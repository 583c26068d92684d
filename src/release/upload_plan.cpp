#include "release/upload_plan.hpp"

#include "release/release_order.hpp"
#include "support/encoding.hpp"

namespace kbuild {
namespace {

void absorb(Changes& changes, const Changes& more) {
  changes.written.insert(more.written.begin(), more.written.end());
  append(changes.deleted, more.deleted);
}

void add_step(BranchPlan& plan, const FileSet& files, const Strings& replaced) {
  Changes step;
  for (const auto& [path, blob] : files) {
    const auto published = plan.branch.files.find(path);
    if (published != plan.branch.files.end() && published->second.holds(blob)) {
      ++plan.unchanged;
    } else {
      step.written.emplace(path, blob);
    }
  }
  for (const std::string& path : replaced) {
    if (!files.contains(path)) {
      step.deleted.push_back(path);
    }
  }
  if (step.size() > 0) {
    plan.steps.push_back(std::move(step));
  }
}

// The client runs only these.
FileSet benchmarks_of(const ReleaseTree& tree) {
  FileSet files;
  for (const auto& [path, blob] : tree.benchmarks) {
    if (glob_matches("benchmark*.py", path)) {
      files.emplace("benchmarks/" + path, blob);
    }
  }
  return files;
}

}  // namespace

Changes BranchPlan::total() const {
  Changes all;
  for (const Changes& step : steps) {
    absorb(all, step);
  }
  return all;
}

BranchPlan plan_variants(const ReleaseTree& tree, PublishedBranch branch,
                         const std::string& release) {
  BranchPlan plan{.branch = std::move(branch)};
  Strings inherited = plan.branch.inherited;
  std::erase_if(inherited, [&](const std::string& path) {
    const Strings parts = split(path, "/");
    return parts[0] == "build" && tree.variants.contains(parts.at(1));
  });
  add_step(plan, benchmarks_of(tree), inherited);
  for (const auto& [name, variant] : tree.variants) {
    FileSet files;
    add_under(files, "build/" + name, variant.files);
    add_step(plan, files, keys_of(remote_files_in(plan.branch.files, "build/" + name)));
  }
  // Last, so that no machine is left without a variant while the upload goes on.
  for (const std::string& name : plan.branch.deleted_variants) {
    add_step(plan, {}, keys_of(remote_files_in(plan.branch.files, "build/" + name)));
  }
  // A branch that has the record has the whole release.
  add_step(plan, release_record(plan.branch.name, release), {});
  return plan;
}

void plan_card(const ReleaseTree& tree, BranchPlan& plan) {
  if (tree.card) {
    add_step(plan, {{"README.md", *tree.card}}, {});
  }
}

}  // namespace kbuild
