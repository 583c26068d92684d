#include "store/remote_storage.hpp"

#include "support/aws_config.hpp"
#include "support/s3.hpp"

namespace kbuild {

std::unique_ptr<RemoteStorage> open_storage(const std::string& location,
                                            const Environment& environment, Reporter& reporter,
                                            const std::stop_token& stop) {
  if (location.starts_with('/')) {
    return folder_storage(location);
  }
  return is_s3_url(location) ? s3_storage(location, environment, reporter, stop)
                             : http_storage(location, environment, reporter, stop);
}

Environment storage_variables(const std::string& location, const Environment& environment) {
  Environment needed;
  const auto take = [&](const auto& names) {
    for (const char* name : names) {
      if (const auto value = variable(environment, name)) {
        needed[name] = *value;
      }
    }
  };
  take(std::array{"CURL_CA_BUNDLE", "SSL_CERT_FILE", s3_certificates_variable});
  for (auto& [name, path] : needed) {
    path = fs::absolute(path);
  }
  // These are the ones that libcurl reads.
  take(std::array{"http_proxy", "https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY", "no_proxy",
                  "NO_PROXY"});
  take(std::array{patience_variable});
  if (is_s3_url(location)) {
    take(s3_variables);
    needed.merge(aws_config_variables(environment));
  } else if (!location.starts_with('/')) {
    take(credential_variables);
  }
  return needed;
}

}  // namespace kbuild
