#include "support/download.hpp"

#include <curl/curl.h>
#include <fcntl.h>
#include <fmt/format.h>

#include <array>
#include <cerrno>
#include <memory>

#include "support/error.hpp"
#include "support/http_exchange.hpp"
#include "support/limits.hpp"
#include "support/resources.hpp"

namespace kbuild {
namespace {

constexpr int most_fruitless_tries = 5;
constexpr std::chrono::milliseconds first_wait{250};

struct Progress {
  const std::stop_token& stop;
  const std::function<void(std::uint64_t)>& report;
  std::uint64_t earlier = 0;
};

int on_transfer(void* data, curl_off_t /*total*/, curl_off_t received, curl_off_t /*to_send*/,
                curl_off_t /*sent*/) {
  const auto& progress = *static_cast<const Progress*>(data);
  progress.report(progress.earlier + static_cast<std::uint64_t>(received));
  return progress.stop.stop_requested() ? 1 : 0;
}

struct Output {
  Descriptor file;
  int failure = 0;
};

std::size_t on_data(const char* bytes, std::size_t /*one*/, std::size_t count, void* data) {
  auto& output = *static_cast<Output*>(data);
  output.failure = write_all(output.file, {bytes, count}) ? 0 : errno;
  return output.failure == 0 ? count : 0;
}

// Appends what `file` still lacks.
CURLcode fetch_rest(CURL* curl, const fs::path& file, Progress& progress) {
  Output output{.file = Descriptor::open(file, O_WRONLY | O_APPEND)};
  progress.earlier = fs::file_size(file);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_data);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &output);
  curl_easy_setopt(curl, CURLOPT_RESUME_FROM_LARGE, static_cast<curl_off_t>(progress.earlier));
  const CURLcode status = curl_easy_perform(curl);
  if (output.failure != 0) {
    errno = output.failure;
    throw errno_error(fmt::format("cannot write {}", file.string()));
  }
  return status;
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
  curl_easy_setopt(curl, CURLOPT_MAXFILESIZE_LARGE, static_cast<curl_off_t>(max_archive_bytes));
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_transfer);
  curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &progress);
  if (const auto bundle = certificate_bundle(environment, "CURL_CA_BUNDLE")) {
    curl_easy_setopt(curl, CURLOPT_CAINFO, bundle->c_str());
  }

  write_file(file, "");
  std::uint64_t furthest = 0;
  for (int tries = 1;; ++tries) {
    const CURLcode status = fetch_rest(curl, file, progress);
    throw_if_stopped(stop);
    if (status == CURLE_OK) {
      return;
    }
    if (fs::file_size(file) > furthest) {
      furthest = fs::file_size(file);
      tries = 1;
    }
    long answer = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &answer);
    if (status == CURLE_RANGE_ERROR) {
      write_file(file, "");
    } else if (tries >= most_fruitless_tries || !(may_pass(status) || status_may_pass(answer))) {
      throw Error(
          fmt::format("{}: {}", without_credentials(url),
                      reason[0] != '\0' ? reason.data() : curl_easy_strerror(status)),
          {.hint = status == CURLE_PEER_FAILED_VERIFICATION
                       ? "if your network has its own certificates, name them in SSL_CERT_FILE"
                       : ""});
    }
    pause_for(first_wait * (1 << std::min(tries - 1, 3)), stop);
  }
}

std::string without_credentials(const std::string& url) {
  const auto parts = match(url, "([a-z+]+://)[^/]*@(.*)");
  return parts ? (*parts)[0] + (*parts)[1] : url;
}

}  // namespace kbuild
