#include "support/http_exchange.hpp"

#include <curl/curl.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <array>

#include "support/download.hpp"
#include "support/resources.hpp"

namespace kbuild {
namespace {

struct Transfer {
  const HttpRequest& request;
  const std::stop_token& stop;
  Descriptor file;
  std::uint64_t position = 0;
  std::string received;
};

std::size_t on_read(char* buffer, std::size_t /*one*/, std::size_t room, void* data) {
  auto& transfer = *static_cast<Transfer*>(data);
  const FileRange& range = *transfer.request.streamed;
  const std::size_t wanted = std::min<std::uint64_t>(room, range.size - transfer.position);
  const ssize_t count = pread(transfer.file.number(), buffer, wanted,
                              static_cast<off_t>(range.offset + transfer.position));
  if (count < 0 || (count == 0 && wanted > 0)) {
    return CURL_READFUNC_ABORT;
  }
  transfer.position += static_cast<std::uint64_t>(count);
  return static_cast<std::size_t>(count);
}

// libcurl starts over when it finds a kept connection dead.
int on_seek(void* data, curl_off_t offset, int /*origin*/) {
  static_cast<Transfer*>(data)->position = static_cast<std::uint64_t>(offset);
  return CURL_SEEKFUNC_OK;
}

std::size_t on_write(const char* bytes, std::size_t /*one*/, std::size_t count, void* data) {
  static_cast<Transfer*>(data)->received.append(bytes, count);
  return count;
}

int on_tick(void* data, curl_off_t /*total*/, curl_off_t /*received*/, curl_off_t /*to_send*/,
            curl_off_t sent) {
  const auto& transfer = *static_cast<const Transfer*>(data);
  if (transfer.request.on_progress) {
    transfer.request.on_progress(static_cast<std::uint64_t>(sent));
  }
  return transfer.stop.stop_requested() ? 1 : 0;
}

void set_body(CURL* curl, Transfer& transfer) {
  const HttpRequest& request = transfer.request;
  if (request.streamed) {
    transfer.file = Descriptor::open(request.streamed->file, O_RDONLY);
    curl_easy_setopt(curl, CURLOPT_UPLOAD, 1L);
    curl_easy_setopt(curl, CURLOPT_INFILESIZE_LARGE,
                     static_cast<curl_off_t>(request.streamed->size));
    curl_easy_setopt(curl, CURLOPT_UPLOAD_BUFFERSIZE, 1L << 20U);
    curl_easy_setopt(curl, CURLOPT_READFUNCTION, on_read);
    curl_easy_setopt(curl, CURLOPT_READDATA, &transfer);
    curl_easy_setopt(curl, CURLOPT_SEEKFUNCTION, on_seek);
    curl_easy_setopt(curl, CURLOPT_SEEKDATA, &transfer);
  } else if (request.method == "HEAD") {
    curl_easy_setopt(curl, CURLOPT_NOBODY, 1L);
  } else if (request.method != "GET") {
    curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE,
                     static_cast<curl_off_t>(request.body.size()));
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, request.body.data());
  }
}

void set_connection(CURL* curl, const HttpRequest& request,
                    const std::optional<std::string>& certificates) {
  curl_easy_setopt(curl, CURLOPT_URL, request.url.c_str());
  curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, request.method.c_str());
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl, CURLOPT_USERAGENT, fmt::format("kbuild/{}", kbuild_version()).c_str());
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, request.patience.connecting);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, request.patience.stalled);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  // libcurl itself sends a request again if a kept connection closes without an answer.
  curl_easy_setopt(curl, CURLOPT_FRESH_CONNECT, request.repeatable ? 0L : 1L);
  trust_only(curl, certificates);
}

}  // namespace

HeaderList header_list(const Strings& lines) {
  HeaderList list(nullptr, curl_slist_free_all);
  for (const std::string& line : lines) {
    list.reset(curl_slist_append(list.release(), line.c_str()));
  }
  return list;
}

std::map<std::string, std::string> headers_of(CURL* curl) {
  std::map<std::string, std::string> headers;
  for (curl_header* header = nullptr;
       (header = curl_easy_nextheader(curl, CURLH_HEADER, -1, header)) != nullptr;) {
    std::string& value = headers[to_lower(header->name)];
    value += (value.empty() ? "" : ", ") + std::string(header->value);
  }
  return headers;
}

std::optional<std::uint64_t> requested_wait(CURL* curl, const HttpResponse& response) {
  if (response.headers.contains("retry-after")) {
    curl_off_t seconds = 0;
    curl_easy_getinfo(curl, CURLINFO_RETRY_AFTER, &seconds);
    return static_cast<std::uint64_t>(std::max<curl_off_t>(seconds, 0));
  }
  const auto reset = match(response.header("ratelimit"), ".*; *t *= *([0-9]+).*");
  return response.status == 429 && reset ? parse_unsigned(reset->front()) : std::nullopt;
}

bool is_certificate_fault(CURLcode status) {
  return status == CURLE_PEER_FAILED_VERIFICATION || status == CURLE_SSL_CACERT_BADFILE;
}

bool may_pass(CURLcode status) {
  return contains(
      std::array{CURLE_COULDNT_RESOLVE_HOST, CURLE_COULDNT_CONNECT, CURLE_OPERATION_TIMEDOUT,
                 CURLE_GOT_NOTHING, CURLE_SEND_ERROR, CURLE_RECV_ERROR, CURLE_PARTIAL_FILE,
                 CURLE_SSL_CONNECT_ERROR, CURLE_HTTP2, CURLE_HTTP2_STREAM},
      status);
}

bool status_may_pass(long status) {
  return contains(std::array{408L, 429L, 500L, 502L, 503L, 504L}, status);
}

HttpExchange exchange_once(void* curl, const HttpRequest& request,
                           const std::optional<std::string>& certificates,
                           const std::stop_token& stop) {
  Strings lines = request.headers;
  lines.emplace_back("Expect:");
  if (!request.bearer.empty()) {
    lines.push_back(fmt::format("Authorization: {} {}", request.scheme, request.bearer));
  }
  if (request.s3) {
    append(lines, request.s3->sign(curl));
  }
  const HeaderList headers = header_list(lines);
  Transfer transfer{.request = request, .stop = stop, .file = Descriptor()};
  std::array<char, CURL_ERROR_SIZE> reason{};
  set_connection(curl, request, certificates);
  set_body(curl, transfer);
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_write);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_tick);
  curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, reason.data());
  const CURLcode status = curl_easy_perform(curl);

  // The query of a storage URL is a signature that grants access.
  const std::string shown = without_credentials_or_query(request.url);
  HttpExchange exchange{.response = {.headers = headers_of(curl),
                                     .body = std::move(transfer.received),
                                     .request = request.method + " " + shown},
                        .fault_may_pass = may_pass(status),
                        .is_untrusted = is_certificate_fault(status)};
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &exchange.response.status);
  exchange.response.retry_after = requested_wait(curl, exchange.response);
  curl_easy_reset(curl);
  throw_if_stopped(stop);
  if (status == CURLE_ABORTED_BY_CALLBACK && request.streamed) {
    exchange.fault = fmt::format("{} cannot be read to its end", request.streamed->file.string());
  } else if (status != CURLE_OK) {
    exchange.fault = reason[0] != '\0' ? reason.data() : curl_easy_strerror(status);
  }
  return exchange;
}

}  // namespace kbuild
