#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string>

#include "support/digest.hpp"
#include "support/process.hpp"
#include "support/reporter.hpp"

namespace kbuild {

// These bytes were not taken, but others may be.
class RefusedBytes : public Error {
 public:
  using Error::Error;
};

// Where a shared cache keeps its bytes: records under "ac", and blobs under "cas". Safe to call
// from any thread. Each call tries once. Unavailable says that another try may succeed, and any
// other Error that the storage as a whole does not work.
class RemoteStorage {
 public:
  virtual ~RemoteStorage() = default;

  virtual std::optional<std::string> get(std::string_view kind, const Digest& key) = 0;

  virtual bool has(std::string_view kind, const Digest& key) = 0;

  virtual void put(std::string_view kind, const Digest& key, std::string bytes) = 0;

  // Why the misses so far may not be true ones. Empty if they are.
  virtual std::string doubt() { return {}; }
};

// For how many seconds a build that has finished waits for a cache that is busy or down.
inline constexpr const char* patience_variable = "KBUILD_REMOTE_CACHE_PATIENCE";

std::unique_ptr<RemoteStorage> folder_storage(const fs::path& folder);

// Takes its credentials from these variables.
inline constexpr std::array credential_variables{
    "KBUILD_REMOTE_CACHE_TOKEN", "KBUILD_REMOTE_CACHE_USER", "KBUILD_REMOTE_CACHE_PASSWORD"};
std::unique_ptr<RemoteStorage> http_storage(const std::string& url, const Environment& environment,
                                            Reporter& reporter, const std::stop_token& stop);

std::unique_ptr<RemoteStorage> s3_storage(const std::string& url, const Environment& environment,
                                          Reporter& reporter, const std::stop_token& stop);

// `location` is a URL or an absolute path.
std::unique_ptr<RemoteStorage> open_storage(const std::string& location,
                                            const Environment& environment, Reporter& reporter,
                                            const std::stop_token& stop);

// What another machine needs of `environment` to use that location, from any working folder.
Environment storage_variables(const std::string& location, const Environment& environment);

}  // namespace kbuild
