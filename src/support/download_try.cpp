#include "support/download_try.hpp"

#include <curl/curl.h>
#include <fcntl.h>
#include <fmt/format.h>

#include <array>
#include <cerrno>
#include <memory>

#include "support/certificates.hpp"
#include "support/http_exchange.hpp"
#include "support/limits.hpp"
#include "support/resources.hpp"
#include "support/url.hpp"

namespace kbuild {
namespace {

constexpr long range_not_satisfiable = 416;

long number(CURL* curl, CURLINFO which) {
  long value = 0;
  curl_easy_getinfo(curl, which, &value);
  return value;
}

bool is_plain_http(const std::string& url) { return to_lower(url).starts_with("http://"); }

struct Transfer {
  CURL* curl;
  const std::stop_token& stop;
  const std::function<void(std::uint64_t)>& report;
  Descriptor file;
  std::uint64_t earlier = 0;
  int write_failure = 0;
  std::string complaint;  // The body of an answer that is not the file.
};

int on_tick(void* data, curl_off_t /*total*/, curl_off_t received, curl_off_t /*to_send*/,
            curl_off_t /*sent*/) {
  const auto& transfer = *static_cast<const Transfer*>(data);
  transfer.report(transfer.earlier + static_cast<std::uint64_t>(received));
  return transfer.stop.stop_requested() ? 1 : 0;
}

std::size_t on_data(const char* bytes, std::size_t /*one*/, std::size_t count, void* data) {
  constexpr std::size_t longest_complaint = 1U << 16U;
  auto& transfer = *static_cast<Transfer*>(data);
  if (number(transfer.curl, CURLINFO_RESPONSE_CODE) >= 300) {
    return transfer.complaint.append(bytes, count).size() > longest_complaint ? 0 : count;
  }
  transfer.write_failure = write_all(transfer.file, {bytes, count}) ? 0 : errno;
  return transfer.write_failure == 0 ? count : 0;
}

void set_options(CURL* curl, Transfer& transfer, bool is_brief) {
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https,file");
  curl_easy_setopt(curl, CURLOPT_REDIR_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, is_brief ? 5L : 30L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, is_brief ? 10L : 120L);
  curl_easy_setopt(curl, CURLOPT_USERAGENT, fmt::format("kbuild/{}", kbuild_version()).c_str());
  curl_easy_setopt(curl, CURLOPT_MAXFILESIZE_LARGE, static_cast<curl_off_t>(max_archive_bytes));
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_tick);
  curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_data);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_RESUME_FROM_LARGE, static_cast<curl_off_t>(transfer.earlier));
}

}  // namespace

struct DownloadTry::Answer {
  CURLcode result = CURLE_OK;
  std::string fault;
  std::string last_url;  // After any redirects.
  long os_error = 0;
  long proxy_status = 0;
  HttpResponse response;  // Its body is there only if it is not the file.
  std::uint64_t retry_after = 0;

  S3Complaint complaint(const S3Access& access) const {
    return access.read_complaint(response.status, response.header(s3_region_header), response.body);
  }
};

DownloadTry::DownloadTry(std::string url, NamedBy named_by, fs::path file,
                         const Environment& environment, bool is_brief)
    : url_(std::move(url)),
      file_(std::move(file)),
      is_brief_(is_brief),
      allows_plain_login_(named_by == NamedBy::user && is_plain_http(url_)),
      netrc_(environment),
      certificates_(certificate_bundle(environment)) {
  if (match(to_lower(url_), "https?://.*")) {
    const Url well_formed(url_);
  } else if (is_s3_url(url_)) {
    parse_s3_url(url_);
    s3_ = S3Access::from(environment);
    if (auto bundle = variable(environment, s3_certificates_variable)) {
      certificates_ = std::move(bundle);
    }
  }
}

std::optional<Netrc::Machine> DownloadTry::login_for(const std::string& url) const {
  if (s3_ || !match(to_lower(url), "https?://.*") || (is_plain_http(url) && !allows_plain_login_)) {
    return std::nullopt;
  }
  const Url parsed(url);
  if (!parsed.part(CURLUPART_PASSWORD).empty()) {
    return std::nullopt;
  }
  return netrc_.find(parsed.part(CURLUPART_HOST), parsed.part(CURLUPART_USER, CURLU_URLDECODE));
}

// libcurl takes a login to no other origin, so one that refuses is asked again with its own.
DownloadTry::Answer DownloadTry::request(
    const std::stop_token& stop, const std::function<void(std::uint64_t)>& on_progress) const {
  Answer answer = request_at(url_, stop, on_progress);
  if (contains(std::array{401L, 403L, 404L}, answer.response.status) &&
      login_for(answer.last_url) && !same_origin(answer.last_url, url_)) {
    return request_at(answer.last_url, stop, on_progress);
  }
  return answer;
}

DownloadTry::Answer DownloadTry::request_at(
    const std::string& url, const std::stop_token& stop,
    const std::function<void(std::uint64_t)>& on_progress) const {
  const std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> handle(curl_easy_init(),
                                                                   curl_easy_cleanup);
  CURL* curl = handle.get();
  Transfer transfer{.curl = curl,
                    .stop = stop,
                    .report = on_progress,
                    .file = Descriptor::open(file_, O_WRONLY | O_APPEND),
                    .earlier = fs::file_size(file_)};
  set_options(curl, transfer, is_brief_);
  trust_only(curl, certificates_);
  const HeaderList headers = header_list(s3_ ? s3_->sign(curl) : Strings{});
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(curl, CURLOPT_URL, (s3_ ? s3_->url_of(parse_s3_url(url)) : url).c_str());
  // A session's token would follow a redirect to any host.
  if (!s3_) {
    curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
  }
  if (const auto login = login_for(url)) {
    curl_easy_setopt(curl, CURLOPT_USERNAME, login->login.c_str());
    curl_easy_setopt(curl, CURLOPT_PASSWORD, login->password.c_str());
  }
  std::array<char, CURL_ERROR_SIZE> reason{};
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, reason.data());
  const CURLcode result = curl_easy_perform(curl);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, static_cast<char*>(nullptr));
  if (transfer.write_failure != 0) {
    errno = transfer.write_failure;
    throw errno_error(fmt::format("cannot write {}", file_.string()));
  }
  throw_if_stopped(stop);
  const char* last_url = nullptr;
  curl_easy_getinfo(curl, CURLINFO_EFFECTIVE_URL, &last_url);
  Answer answer{.result = result,
                .fault = reason[0] != '\0' ? reason.data() : curl_easy_strerror(result),
                .last_url = last_url == nullptr ? url : last_url,
                .os_error = number(curl, CURLINFO_OS_ERRNO),
                .proxy_status = number(curl, CURLINFO_HTTP_CONNECTCODE),
                .response = {.status = number(curl, CURLINFO_RESPONSE_CODE),
                             .headers = headers_of(curl),
                             .body = std::move(transfer.complaint)}};
  answer.retry_after = requested_wait(curl, answer.response).value_or(0);
  return answer;
}

std::string DownloadTry::login_advice(long status, const std::string& url) const {
  if (status != 401) {
    return {};
  }
  return is_plain_http(url) && !allows_plain_login_
             ? "only a mirror that you name gets your login over plain HTTP; use https, or "
               "KBUILD_MIRROR"
             : "check the login; in ~/.netrc, it needs a `machine` entry for this host";
}

FailedTry DownloadTry::judge(const Answer& answer) const {
  using enum FailedTry::Outlook;
  const long status = answer.response.status;
  // After a redirect that was followed, the status is not what went wrong.
  if (status >= 400 || (status >= 300 && (s3_ || answer.result == CURLE_OK))) {
    constexpr std::uint64_t a_year = 365ULL * 24 * 3600;
    return {
        .reason =
            s3_ ? S3Access::describe(answer.complaint(*s3_)) : fmt::format("status {}", status),
        .hint = s3_ ? s3_->advice(answer.complaint(*s3_)) : login_advice(status, answer.last_url),
        .outlook = status_may_pass(status) ? may_pass : hopeless,
        .retry_after = std::chrono::seconds(std::min(answer.retry_after, a_year))};
  }
  FailedTry failure{.reason = answer.fault};
  if (is_certificate_fault(answer.result)) {
    failure.hint = certificate_advice(certificates_);
  } else if (answer.proxy_status >= 300) {
    failure.outlook = status_may_pass(answer.proxy_status) ? may_pass : hopeless;
  } else if (answer.result == CURLE_COULDNT_RESOLVE_HOST ||
             answer.result == CURLE_COULDNT_RESOLVE_PROXY || answer.os_error == ENETUNREACH) {
    failure.outlook = unknown_place;
  } else if (kbuild::may_pass(answer.result) &&
             (!is_brief_ || answer.result != CURLE_OPERATION_TIMEDOUT)) {
    failure.outlook = may_pass;
  }
  return failure;
}

std::optional<FailedTry> DownloadTry::fetch_rest(
    const std::stop_token& stop, const std::function<void(std::uint64_t)>& on_progress) {
  Answer answer = request(stop, on_progress);
  for (int i = 0; s3_ && i < S3Access::most_corrections && s3_->correct(answer.complaint(*s3_));
       ++i) {
    answer = request(stop, on_progress);
  }
  // The server cannot go on from there.
  if (answer.response.status == range_not_satisfiable ||
      (answer.result == CURLE_RANGE_ERROR && answer.response.status < 300)) {
    write_file(file_, "");
    answer = request(stop, on_progress);
  }
  if (answer.result == CURLE_OK && answer.response.status < 300) {
    return std::nullopt;
  }
  return judge(answer);
}

}  // namespace kbuild
