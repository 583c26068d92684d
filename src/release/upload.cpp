#include "release/upload.hpp"

#include <fmt/format.h>

#include "release/lfs_transfer.hpp"
#include "release/pull_requests.hpp"
#include "release/release_order.hpp"
#include "release/upload_commits.hpp"
#include "support/resources.hpp"
#include "tree/library_depends.hpp"

namespace kbuild {
namespace {

// Each commit's summary, and so each pull request's title, but for kbuild's version.
std::string title_for(const ReleaseTree& tree) {
  return fmt::format("Upload {} {} with kbuild ", tree.name, tree.label());
}

bool touches(const Changes& changes, const std::string& path) {
  return changes.written.contains(path) || contains(changes.deleted, path);
}

// Whether a pull request, once updated, would still propose something that `fresh` does not.
bool keeps_other_changes(const BranchPlan& update, const BranchPlan& fresh) {
  const RemoteTree& proposed = update.branch.files;
  const RemoteTree& base = fresh.branch.files;
  const Changes updated = update.total();
  const Changes wanted = fresh.total();
  Strings paths = keys_of(proposed);
  append(paths, keys_of(base));
  return std::ranges::any_of(paths, [&](const std::string& path) {
    const bool is_as_on_base =
        proposed.contains(path) && base.contains(path) && proposed.at(path) == base.at(path);
    return !is_as_on_base && path != ".gitattributes" && !touches(updated, path) &&
           !touches(wanted, path);
  });
}

// The client installs nothing, so a kernel's users must hear of these.
void warn_of_library_depends(const ReleaseTree& tree, Reporter& reporter) {
  std::map<std::string, Strings> variants;
  for (const auto& [name, variant] : tree.variants) {
    for (const auto& [soname, wheel] : library_depends(name, variant.files)) {
      append_missing(variants[wheel], {name});
    }
  }
  for (const auto& [wheel, names] : variants) {
    reporter.warning(fmt::format(
        "the users of {} must install {}, since their Torch does not; say so in the card",
        join(names, ", "), wheel));
  }
}

// Clients would get old code on some machines, and new code on others.
void settle_outdated(PublishedBranch& branch, const ReleaseTree& tree, bool deletes, Gate& gate,
                     Reporter& reporter) {
  if (branch.outdated.empty()) {
    return;
  }
  if (deletes) {
    branch.deleted_variants = keys_of(branch.outdated);
    std::erase_if(branch.kept,
                  [&](const auto& one) { return branch.outdated.contains(one.first); });
    reporter.notice(
        fmt::format("to be deleted from {}: {}", branch.name, join(branch.deleted_variants, ", ")));
    return;
  }
  Strings lines;
  for (const auto& [name, origin] : branch.outdated) {
    lines.push_back(fmt::format("{}: {}", name, origin.text()));
  }
  lines.push_back("this upload: " + tree.variants.begin()->second.origin.text());
  gate.refuse(
      {.message =
           fmt::format("the branch {} would keep variants of different sources", branch.name),
       .lines = lines,
       .remedy = "build those too and upload all together, remove them with --delete-others",
       .overruled_by = &Tolerance::mixed_sources});
}

}  // namespace

Branches Uploader::check_access() {
  if (!options_.dry_run && !repository_.has_token()) {
    throw Error("no token for the Hub was found",
                {.hint = "run `hf auth login`, or set HF_TOKEN to a write token"});
  }
  if (!options_.dry_run && !options_.create_pr) {
    repository_.create(options_.make_private, host_.stop);
  }
  const auto branches = repository_.branches();
  if (!branches && options_.dry_run && !options_.create_pr) {
    host_.reporter.notice(fmt::format("{} would be created", repository_.id()));
    return {};
  }
  if (!branches || !branches->contains(main_branch)) {
    throw Error(fmt::format("the Hub shows no repository {} with a main branch", repository_.id()),
                {.hint = "check its name and --repo-type, and that the token may read it"});
  }
  if (options_.make_private && !repository_.is_private()) {
    throw Error(fmt::format("--private is set, but {} exists and is public", repository_.id()),
                {.hint = "make it private in its settings, or leave --private out"});
  }
  if (!repository_.has_token()) {
    host_.reporter.warning("no token was found, so write access was not checked");
    return *branches;
  }
  try {
    repository_.large_files(main_branch, {{"README.md", Blob("\n")}}, options_.create_pr);
  } catch (const Error& error) {
    throw_if_stopped(host_.stop);
    if (!options_.dry_run) {
      throw;
    }
    // A dry run only reads, and a token for that is what a private repository's checks should hold.
    host_.reporter.warning(fmt::format("this token could not upload: {}", error.what()));
  }
  return *branches;
}

UploadResult Uploader::upload(const ReleaseTree& tree, const std::string& branch, Gate& gate) {
  const Branches branches = check_access();
  PublishedBranch main{.name = main_branch};
  PublishedBranch target{.name = branch};
  if (!branches.empty()) {
    main.exists = true;
    main.head = branches.at(main_branch);
    main.files = repository_.list(main.head);
    target = survey_branch(repository_, branches, branch, main.files, tree);
  }
  if (!admits_release(repository_, target, tree, options_.release, gate, host_.reporter)) {
    gate.require_open();
    return {.plans = {{.branch = std::move(target)}}};
  }
  settle_outdated(target, tree, options_.delete_others, gate, host_.reporter);
  warn_about_kept(target, tree, host_.reporter);
  const PythonTrees python = python_trees_of(tree);
  UploadResult result{
      .api = compare_apis(host_, published_python(repository_, target, python), python)};
  std::erase_if(result.api.left_behind,
                [&](const std::string& name) { return !target.kept.contains(name); });
  guard_version(result.api, tree.version, branch == tree.label(), gate, host_.reporter);
  gate.require_open();

  result.plans.push_back(plan_variants(tree, std::move(target), options_.release));
  if (branch != main_branch) {
    result.plans.push_back({.branch = std::move(main)});
  }
  plan_card(tree, result.plans.back());
  if (tree.card && result.plans.back().total().written.contains("README.md")) {
    for (const std::string& warning : repository_.check_card(tree.card->read())) {
      host_.reporter.warning("the card's metadata: " + warning);
    }
  }
  warn_of_library_depends(tree, host_.reporter);
  if (options_.dry_run) {
    return result;
  }
  for (const BranchPlan& plan : result.plans) {
    const std::string& name = plan.branch.name;
    std::string url = options_.create_pr && plan.branch.exists && !plan.steps.empty()
                          ? update_pull_request(tree, plan, name == branch)
                          : "";
    if (url.empty()) {
      url = apply(plan, {.revision = name,
                         .parent = plan.branch.head,
                         .summary = title_for(tree).append(kbuild_version()),
                         .opens_pull_request = options_.create_pr});
    } else {
      result.updated.insert(name);
    }
    if (!url.empty()) {
      result.pull_requests[name] = url;
    }
  }
  return result;
}

std::string Uploader::update_pull_request(const ReleaseTree& tree, const BranchPlan& plan,
                                          bool has_variants) {
  for (const PullRequest& earlier :
       own_pull_requests(repository_, title_for(tree), plan.branch.name, plan.branch.head)) {
    BranchPlan update{.branch = plan.branch};
    PublishedBranch& proposed = update.branch;
    proposed.files = repository_.list(earlier.head);
    std::erase_if(proposed.inherited,
                  [&](const std::string& path) { return !proposed.files.contains(path); });
    if (has_variants) {
      update = plan_variants(tree, proposed, options_.release);
    }
    if (plan.branch.name == main_branch) {
      plan_card(tree, update);
    }
    if (!keeps_other_changes(update, plan)) {
      apply(update, {.revision = earlier.ref,
                     .parent = earlier.head,
                     .summary = title_for(tree).append(kbuild_version())});
      return earlier.url;
    }
  }
  return {};
}

std::string Uploader::apply(const BranchPlan& plan, const Commit& first) {
  const PublishedBranch& branch = plan.branch;
  const std::string base = branch.exists ? branch.name : main_branch;
  FileSet files = plan.total().written;
  const std::set<std::string> large = repository_.large_files(base, files, options_.create_pr);
  std::erase_if(files, [&](const auto& file) { return !large.contains(file.first); });
  store_large_files(host_, http_, repository_, files,
                    options_.create_pr ? std::nullopt : std::optional(base));
  // Only now, so that clients see the new version for the shortest time without its variants.
  if (!branch.exists) {
    repository_.create_branch(branch.name, branch.head);
  }
  return commit_steps(repository_, host_.reporter, plan, large, first);
}

}  // namespace kbuild
