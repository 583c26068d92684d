#pragma once

#include <cstdint>
#include <functional>
#include <stop_token>
#include <string>

#include "support/certificates.hpp"
#include "support/files.hpp"
#include "support/process.hpp"
#include "support/reporter.hpp"
#include "support/url_secrets.hpp"

namespace kbuild {

// No place delivered the file.
class DownloadError : public Error {
 public:
  using Error::Error;
};

// Who gave a URL. Only the user can have a login of .netrc sent over plain HTTP.
enum class NamedBy : std::uint8_t { user, project };

// Saves an http, https, s3 or file URL, going on from where a broken transfer stopped. Honours the
// usual proxy and certificate variables. It gives up on a server within seconds, so it is for a
// mirror of the user's that has others behind it.
void download(const std::string& url, const fs::path& file, const Environment& environment,
              const std::stop_token& stop, const std::function<void(std::uint64_t)>& on_progress);

// Likewise, from the first of `urls` that delivers. While none does, it waits for those that are
// down or busy, and says so. The error has each one's failure: in its detail, if there are several.
void download_patiently(const Strings& urls, NamedBy named_by, const fs::path& file,
                        const Environment& environment, Reporter& reporter,
                        const std::stop_token& stop,
                        const std::function<void(std::uint64_t)>& on_progress);

}  // namespace kbuild
