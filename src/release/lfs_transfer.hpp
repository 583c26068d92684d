#pragma once

#include "release/hub_repository.hpp"
#include "toolchain/host.hpp"

namespace kbuild {

// Streams these files into the repository's LFS storage, but for those that it has. A file that an
// earlier run sent in part goes on after its last whole part. No branch changes.
void store_large_files(const Host& host, HttpClient& http, HubRepository& repository,
                       const FileSet& files, const std::optional<std::string>& branch);

}  // namespace kbuild
