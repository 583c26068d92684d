#include "support/download.hpp"

#include <curl/curl.h>
#include <fmt/format.h>

#include <array>
#include <cstdio>
#include <memory>

#include "support/error.hpp"
#include "support/resources.hpp"

namespace kbuild {
namespace {

struct Progress {
  const std::stop_token& stop;
  const std::function<void(std::uint64_t)>& report;
};

int on_transfer(void* data, curl_off_t /*total*/, curl_off_t received, curl_off_t /*to_send*/,
                curl_off_t /*sent*/) {
  const auto& progress = *static_cast<const Progress*>(data);
  progress.report(static_cast<std::uint64_t>(received));
  return progress.stop.stop_requested() ? 1 : 0;
}

}  // namespace

std::optional<std::string> certificate_bundle(const Environment& environment,
                                              const char* own_variable) {
  for (const char* name : {own_variable, "SSL_CERT_FILE"}) {
    if (auto path = variable(environment, name)) {
      return path;
    }
  }
  for (const char* path : {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                           "/etc/ssl/ca-bundle.pem"}) {
    if (fs::exists(path)) {
      return path;
    }
  }
  return std::nullopt;
}

void download(const std::string& url, const fs::path& file, const Environment& environment,
              const std::stop_token& stop, const std::function<void(std::uint64_t)>& on_progress) {
  const auto close = [](std::FILE* stream) { static_cast<void>(std::fclose(stream)); };
  const std::unique_ptr<std::FILE, decltype(close)> output(std::fopen(file.c_str(), "wbe"));
  if (!output) {
    throw errno_error(fmt::format("cannot write {}", file.string()));
  }
  const std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> handle(curl_easy_init(),
                                                                   curl_easy_cleanup);
  CURL* curl = handle.get();
  Progress progress{.stop = stop, .report = on_progress};
  std::array<char, CURL_ERROR_SIZE> reason{};
  curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https,file");
  curl_easy_setopt(curl, CURLOPT_REDIR_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
  curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_NETRC, static_cast<long>(CURL_NETRC_OPTIONAL));
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, 30L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, 120L);
  curl_easy_setopt(curl, CURLOPT_USERAGENT, fmt::format("kbuild/{}", kbuild_version()).c_str());
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, reason.data());
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, output.get());
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_transfer);
  curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &progress);
  if (const auto bundle = certificate_bundle(environment, "CURL_CA_BUNDLE")) {
    curl_easy_setopt(curl, CURLOPT_CAINFO, bundle->c_str());
  }
  const CURLcode status = curl_easy_perform(curl);
  throw_if_stopped(stop);
  if (status != CURLE_OK) {
    throw Error(fmt::format("{}: {}", without_credentials(url),
                            reason[0] != '\0' ? reason.data() : curl_easy_strerror(status)));
  }
  if (std::fflush(output.get()) != 0) {
    throw errno_error(fmt::format("cannot write {}", file.string()));
  }
}

std::string without_credentials(const std::string& url) {
  const auto parts = match(url, "([a-z+]+://)[^/]*@(.*)");
  return parts ? (*parts)[0] + (*parts)[1] : url;
}

}  // namespace kbuild
