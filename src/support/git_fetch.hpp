#pragma once

#include <cstdint>
#include <functional>
#include <stop_token>
#include <string>

#include "support/archive.hpp"
#include "support/process.hpp"

namespace kbuild {

struct GitRequest {
  std::string url;  // Before the user's insteadOf rewrites.
  std::string commit;
  fs::path scratch;
  Environment environment;
  std::stop_token stop;
  std::function<void(std::uint64_t)> on_progress;
};

// Fetches one commit and writes its files, as committed, to `folder`. Submodules are left out.
void export_commit(const GitRequest& request, const fs::path& folder, const MemberFilter& filter);

}  // namespace kbuild
