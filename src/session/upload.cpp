#include "session/upload.hpp"

#include "session/build.hpp"
#include "session/release_checks.hpp"
#include "session/silent_reporter.hpp"
#include "support/download.hpp"

namespace kbuild {
namespace {

// Passes on only warnings and errors.
class QuietReporter final : public SilentReporter {
 public:
  explicit QuietReporter(Reporter& loud) : loud_(loud) {}

  void warning(const std::string& text) override { loud_.warning(text); }
  void error(const Error& error) override { loud_.error(error); }

 private:
  Reporter& loud_;
};

// What the request leaves open comes from the spec, and then from a package's manifest.
void fill_in_destination(UploadRequest& request, const ReleaseTree& tree) {
  const fs::path folder = tree.project.value_or(request.folder);
  const bool needs_spec = request.repo_id.empty() || request.branch.empty();
  const Spec spec = needs_spec && !spec_files_in(folder).empty()
                        ? read_spec(parse_spec_file(find_spec_file(folder)))
                        : Spec{};
  if (request.repo_id.empty()) {
    request.repo_id = spec.hub_repo_id.value_or(tree.repo_id.value_or(""));
  }
  if (request.branch.empty()) {
    request.branch = spec.hub_branch.value_or(tree.branch.value_or(""));
  }
  if (request.repo_id.empty()) {
    throw UsageError("no repository is named",
                     {.hint = "pass --repo-id, or set repo-id in [general.hub]"});
  }
  require_repo_id(request.repo_id);
  if (!request.branch.empty()) {
    require_branch_name(request.branch);
  }
}

void refuse_extension(Gate& gate) {
  gate.refuse(
      {.message = "the Hub's client cannot load a [torch-extension]: it imports one package under "
                  "a name of its own, with a library for Python's limited API, and these modules "
                  "have fixed names and need one Python version",
       .remedy = "publish wheels, with `kbuild package --wheels`; or port the binding to [torch], "
                 "for which `kbuild draft-binding` gives a start"});
}

Host without_token(const Host& host, Reporter& reporter) {
  return {.store = host.store,
          .cache = host.cache,
          .runner = host.runner,
          .reporter = reporter,
          .stop = host.stop,
          .environment = without_hub_secrets(host.environment),
          .micromamba = host.micromamba};
}

}  // namespace

UploadSession::UploadSession(const Host& host, UploadRequest request)
    : request_(std::move(request)),
      with_token_(host.environment),
      quiet_(std::make_unique<QuietReporter>(host.reporter)),
      build_host_(without_token(host, host.reporter)),
      host_(without_token(host, request_.quiet ? *quiet_ : host.reporter)) {}

// Logs in anew each time, since a token from an exchange may not outlast a build.
void UploadSession::with_hub(const std::function<void(Uploader&, HubRepository&)>& work) {
  try {
    HttpClient http(with_token_, host_.reporter, host_.stop);
    HubRepository repository(http, find_hub_login(with_token_, http), request_.repo_type,
                             request_.repo_id);
    Uploader uploader(host_, http, repository, request_.options);
    work(uploader, repository);
  } catch (const Json::exception& error) {
    throw Error("the Hub's answer is not in the form that kbuild knows",
                {.detail = error.what(), .hint = "check HF_ENDPOINT, and any proxy on the way"});
  }
}

std::string UploadSession::check_access() {
  fill_in_destination(request_, {});
  std::string id;
  with_hub([&](Uploader& uploader, HubRepository& repository) {
    uploader.check_access();
    id = repository.id();
  });
  return id;
}

UploadOutcome UploadSession::send(const ReleaseTree& tree, Gate& gate) {
  fill_in_destination(request_, tree);
  UploadOutcome outcome;
  with_hub([&](Uploader& uploader, HubRepository& repository) {
    outcome.result =
        uploader.upload(tree, request_.branch.empty() ? tree.label() : request_.branch, gate);
    outcome.repo_id = repository.id();
    outcome.web_url = without_credentials(repository.web_url());
  });
  return outcome;
}

UploadOutcome UploadSession::upload(const fs::path& folder, const Strings& only) {
  const Phase phase(host_.reporter, "uploading");
  Gate gate(request_.tolerance, host_.reporter);
  const auto project =
      spec_files_in(request_.folder).empty() ? std::nullopt : std::optional(request_.folder);
  const ReleaseTree tree =
      merge_trees({read_for_release(host_, gate, folder, project, only)}, gate, host_.reporter);
  check_fitness(host_, gate, tree);
  if (tree.variants.begin()->second.metadata.contains("extension")) {
    refuse_extension(gate);
    gate.require_open();
  }
  if (gate.is_open()) {
    return send(tree, gate);
  }
  // The Hub is only read, for more reasons. If that fails, those at hand are still the answer.
  request_.options.dry_run = true;
  try {
    return send(tree, gate);
  } catch (const Error&) {
    throw_if_stopped(host_.stop);
    gate.require_open();
    throw;
  }
}

UploadOutcome UploadSession::build_and_upload(const BuildRequest& build) {
  OpenProject open = open_project(build_host_, build.project);
  if (open.project.spec.is_extension()) {
    Gate gate({}, host_.reporter);
    refuse_extension(gate);
    gate.require_open();
  }
  check_access();
  const BuildOutcome outcome = build_variants(build_host_, std::move(open), build);
  if (!outcome.succeeded) {
    throw Error("the build failed, so nothing was uploaded");
  }
  Strings built;
  for (const VariantOutcome& variant : outcome.variants) {
    if (variant.status == VariantOutcome::Status::built) {
      built.push_back(variant.name);
    }
  }
  return upload(build.out_folder(), built);
}

}  // namespace kbuild
