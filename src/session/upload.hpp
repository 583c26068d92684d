#pragma once

#include "release/upload.hpp"
#include "session/request.hpp"

namespace kbuild {

struct UploadRequest {
  fs::path folder;      // A project, a built tree or a package.
  std::string repo_id;  // These two may be left to the spec or the package.
  std::string branch;
  std::string repo_type = "kernel";
  UploadOptions options;
  Tolerance tolerance;
  bool quiet = false;
};

struct UploadOutcome {
  std::string repo_id;
  std::string web_url;
  UploadResult result;
};

// Keeps the Hub's token from all else that runs meanwhile.
class UploadSession {
 public:
  UploadSession(const Host& host, UploadRequest request);

  // Gives the repository's id.
  std::string check_access();
  // Uploads the variants in `folder`, or with `only`, those of them.
  UploadOutcome upload(const fs::path& folder, const Strings& only = {});
  UploadOutcome build_and_upload(const BuildRequest& build);

 private:
  UploadOutcome send(const ReleaseTree& tree, Gate& gate);
  void with_hub(const std::function<void(Uploader&, HubRepository&)>& work);

  UploadRequest request_;
  Environment with_token_;
  std::unique_ptr<Reporter> quiet_;
  Host build_host_;
  Host host_;
};

}  // namespace kbuild
