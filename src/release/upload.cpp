#include "release/upload.hpp"

#include <fmt/format.h>

#include "release/lfs_transfer.hpp"
#include "support/resources.hpp"

namespace kbuild {
namespace {

// Whether `after` is `before` with these changes and no others. The Hub edits .gitattributes
// itself.
bool differs_only_by(RemoteTree before, RemoteTree after, const Changes& changes) {
  for (const std::string& path : changes.deleted) {
    before.erase(path);
  }
  for (const auto& [path, blob] : changes.written) {
    if (!after.contains(path) || !after.at(path).holds(blob)) {
      return false;
    }
    before[path] = after.at(path);
  }
  before.erase(".gitattributes");
  after.erase(".gitattributes");
  return before == after;
}

std::string pull_request_ref(const std::string& url) {
  const auto number = match(url, ".*/discussions/([0-9]+)");
  if (!number) {
    throw Error(fmt::format("cannot tell the number of the pull request {}", url));
  }
  return "refs/pr/" + number->front();
}

}  // namespace

Branches Uploader::check_access() {
  if (!options_.dry_run && !repository_.has_token()) {
    throw Error("no token for the Hub was found",
                {.hint = "run `hf auth login`, or set HF_TOKEN to a write token"});
  }
  if (!options_.dry_run && !options_.create_pr) {
    repository_.create(options_.make_private);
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
  if (repository_.has_token()) {
    repository_.large_files(main_branch, {{"README.md", Blob("\n")}}, options_.create_pr);
  } else {
    host_.reporter.warning("no token was found, so write access was not checked");
  }
  return *branches;
}

UploadResult Uploader::upload(const ReleaseTree& tree, const std::string& branch) {
  const Branches branches = check_access();
  PublishedBranch main{.name = main_branch};
  PublishedBranch target{.name = branch};
  if (!branches.empty()) {
    main.exists = true;
    main.head = branches.at(main_branch);
    main.files = repository_.list(main.head);
    target = survey_branch(repository_, branches, branch, main.files, tree, host_.reporter);
  }
  const PythonTrees python = python_trees_of(tree);
  UploadResult result{
      .api = compare_apis(host_, published_python(repository_, target, python), python)};
  // Only a version's branch makes the promise.
  guard_version(result.api, tree.version, options_.allow_api_change || branch != tree.label(),
                host_.reporter);

  result.plans.push_back(plan_variants(tree, std::move(target)));
  if (branch != main_branch) {
    result.plans.push_back({.branch = std::move(main)});
  }
  plan_card(tree, result.plans.back());
  if (options_.dry_run) {
    return result;
  }
  const std::string summary =
      fmt::format("Upload {} {} with kbuild {}", tree.name, tree.label(), kbuild_version());
  for (const BranchPlan& plan : result.plans) {
    if (const std::string url = apply(plan, summary); !url.empty()) {
      result.pull_requests[plan.branch.name] = url;
    }
  }
  return result;
}

std::string Uploader::apply(const BranchPlan& plan, const std::string& summary) {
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

  Commit commit{.revision = branch.name,
                .parent = branch.head,
                .summary = summary,
                .opens_pull_request = options_.create_pr};
  BranchPlan sent;
  std::string pull_request;
  const std::vector<Changes> commits = pack_commits(plan.steps, large);
  host_.reporter.expect(commits.size());
  for (const Changes& changes : commits) {
    Activity activity(host_.reporter, fmt::format("commit {} to {}",
                                                  count_of(changes.size(), "file"), branch.name));
    sent.steps.push_back(changes);
    const auto result = repository_.commit(commit, changes, large);
    commit.parent = result ? result->id : head_after_conflict(branch, sent.total());
    if (std::exchange(commit.opens_pull_request, false)) {
      pull_request = result->pull_request_url;
      commit.revision = pull_request_ref(pull_request);
    }
    activity.finish(Outcome::done);
  }
  return pull_request;
}

// A commit whose answer was lost, and that was sent again, conflicts with itself.
std::string Uploader::head_after_conflict(const PublishedBranch& branch, const Changes& sent) {
  const Branches now = repository_.branches().value_or(Branches{});
  if (options_.create_pr || !now.contains(branch.name) ||
      !differs_only_by(branch.files, repository_.list(now.at(branch.name)), sent)) {
    throw Error(fmt::format("someone else changed {} of {} during the upload", branch.name,
                            repository_.id()),
                {.hint = "nothing of theirs was replaced. See what they published, then run the "
                         "command again; large files are not sent twice"});
  }
  return now.at(branch.name);
}

}  // namespace kbuild
