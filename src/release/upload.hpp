#pragma once

#include "release/upload_plan.hpp"

namespace kbuild {

struct UploadOptions {
  bool make_private = false;
  bool create_pr = false;
  bool dry_run = false;
  bool delete_others = false;
  std::string release;  // Such as 1.2.0. Empty: the upload is not ordered among releases.
};

struct UploadResult {
  std::vector<BranchPlan> plans;                     // The variants' branch, then main.
  std::map<std::string, std::string> pull_requests;  // URLs, by the branch that each is for.
  std::set<std::string> updated;  // The branches whose pull request was open already.
  ApiChanges api;
};

class Uploader {
 public:
  Uploader(const Host& host, HttpClient& http, HubRepository& repository,
           const UploadOptions& options)
      : host_(host), http_(http), repository_(repository), options_(options) {}

  // Creates the repository, since nothing else shows whether the Hub would allow that, and tries
  // the right to commit. Gives the branches; none if a dry run finds no repository.
  Branches check_access();

  // Adds what the Hub shows to the gate's reasons, and writes only if there are none.
  UploadResult upload(const ReleaseTree& tree, const std::string& branch, Gate& gate);

 private:
  // Gives the URL of the pull request, if it opens one.
  std::string apply(const BranchPlan& plan, const Commit& first);

  // Gives the URL of an earlier pull request that now proposes just what `plan` does, if any can.
  std::string update_pull_request(const ReleaseTree& tree, const BranchPlan& plan,
                                  bool has_variants);

  const Host& host_;
  HttpClient& http_;
  HubRepository& repository_;
  UploadOptions options_;
};

}  // namespace kbuild
