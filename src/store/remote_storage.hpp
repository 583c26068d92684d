#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string>

#include "support/digest.hpp"
#include "support/process.hpp"
#include "support/reporter.hpp"

namespace kbuild {

// Where a shared cache keeps its bytes: records under "ac", and blobs under "cas". Safe to call
// from any thread. An Error means that the storage as a whole does not work.
class RemoteStorage {
 public:
  virtual ~RemoteStorage() = default;

  virtual std::optional<std::string> get(std::string_view kind, const Digest& key) = 0;

  virtual bool has(std::string_view kind, const Digest& key) = 0;

  // False if these bytes alone were refused.
  virtual bool put(std::string_view kind, const Digest& key, std::string bytes) = 0;
};

std::unique_ptr<RemoteStorage> folder_storage(const fs::path& folder);

// Takes its credentials from these variables.
inline constexpr std::array credential_variables{
    "KBUILD_REMOTE_CACHE_TOKEN", "KBUILD_REMOTE_CACHE_USER", "KBUILD_REMOTE_CACHE_PASSWORD"};
std::unique_ptr<RemoteStorage> http_storage(const std::string& url, const Environment& environment,
                                            Reporter& reporter, const std::stop_token& stop);

}  // namespace kbuild
