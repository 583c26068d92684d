#include "support/http.hpp"

#include <curl/curl.h>
#include <fmt/format.h>

#include <array>
#include <chrono>
#include <condition_variable>
#include <mutex>

#include "support/download.hpp"
#include "support/http_exchange.hpp"
#include "support/log_pace.hpp"
#include "support/outage.hpp"
#include "support/url.hpp"

namespace kbuild {
namespace {

using std::chrono::milliseconds;

constexpr int most_redirects = 5;
constexpr milliseconds first_wait{250};

bool deserves_retry(const HttpRequest& request, const HttpExchange& exchange) {
  if (!exchange.fault.empty()) {
    return request.repeatable && exchange.fault_may_pass;
  }
  const long status = exchange.response.status;
  if (status == 504 && request.can_shrink) {
    return false;
  }
  return status == 429 || (request.repeatable && status_may_pass(status));
}

// A server may quote the request in its complaint.
void hide(const std::string& secret, HttpResponse& response) {
  if (secret.empty() || response.status < 400) {
    return;
  }
  response.body = replace_all(response.body, secret, "***");
  for (auto& [name, value] : response.headers) {
    value = replace_all(value, secret, "***");
  }
}

}  // namespace

HttpRequest json_request(const std::string& url, const Json& body) {
  return {.method = "POST",
          .url = url,
          .headers = {"Content-Type: application/json"},
          .body = body.dump()};
}

std::string HttpResponse::header(const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

Error HttpResponse::failure(const std::string& hint) const {
  const Json parsed = Json::parse(body, nullptr, false);
  const std::string said = parsed.contains("error") && parsed.at("error").is_string()
                               ? parsed.at("error").get<std::string>()
                               : std::string(trim(body.substr(0, 500)));
  return Error(fmt::format("{} was answered with status {}", request, status),
               {.detail = said.empty() ? "" : "the server said: " + said, .hint = hint});
}

Json HttpResponse::json() const {
  if (!succeeded()) {
    throw failure();
  }
  Json parsed = Json::parse(body, nullptr, false);
  if (parsed.is_discarded()) {
    throw Error(fmt::format("the answer to {} is not JSON", request),
                {.hint = "check the address, and any proxy on the way"});
  }
  return parsed;
}

HttpClient::HttpClient(const Environment& environment, Reporter& reporter, std::stop_token stop)
    : handle_(curl_easy_init(), curl_easy_cleanup),
      certificates_(certificate_bundle(environment)),
      reporter_(reporter),
      stop_(std::move(stop)) {}

HttpResponse HttpClient::send(const HttpRequest& request) {
  HttpResponse response = send_with_retries(request);
  std::optional<HttpRequest> moved;
  for (int hops = 0; !request.s3 && hops < most_redirects && response.status / 100 == 3 &&
                     response.headers.contains("location");
       ++hops) {
    if (!moved) {
      moved = request;
    }
    moved->url = resolve_url(moved->url, response.header("location"));
    if (!same_origin(moved->url, request.url)) {
      // A body can be as private as a token.
      if (request.method != "GET" && request.method != "HEAD") {
        throw response.failure("kbuild sends no data to another host on a redirect");
      }
      moved->bearer.clear();
    }
    response = send_with_retries(*moved);
  }
  hide(request.bearer, response);
  return response;
}

HttpResponse HttpClient::send_with_retries(const HttpRequest& request) {
  LogPace pace;
  for (int retries = 0;; ++retries) {
    HttpExchange exchange = exchange_once(handle_.get(), request, certificates_, stop_);
    const std::string& shown = exchange.response.request;
    const std::optional<std::uint64_t> retry_after = exchange.response.retry_after;
    if (retries == request.patience.retries || !deserves_retry(request, exchange)) {
      if (!exchange.fault.empty()) {
        const std::string message = fmt::format("{} failed: {}", shown, exchange.fault);
        const ErrorParts parts{.hint = exchange.is_untrusted
                                           ? certificate_advice(certificates_)
                                           : "check the network, then run the command again"};
        if (exchange.fault_may_pass) {
          throw Unavailable(message, parts);
        }
        throw Error(message, parts);
      }
      return std::move(exchange.response);
    }
    if (retry_after > request.patience.longest_wait) {
      throw Error(fmt::format("{} was put off for {} s", shown, *retry_after),
                  {.hint = "run the command again after that time"});
    }
    const milliseconds wait =
        retry_after ? milliseconds(*retry_after * 1000) : first_wait * (1 << retries);
    if (request.patience.is_announced && pace.take_turn()) {
      reporter_.notice(fmt::format("{}: {}; trying again in {} s", shown,
                                   exchange.fault.empty()
                                       ? fmt::format("status {}", exchange.response.status)
                                       : exchange.fault,
                                   std::chrono::duration<double>(wait).count()));
    }
    pause_for(wait, stop_);
  }
}

bool same_origin(const std::string& first, const std::string& second) {
  return std::ranges::all_of(std::array{CURLUPART_SCHEME, CURLUPART_HOST, CURLUPART_PORT},
                             [&](CURLUPart part) {
                               return to_lower(Url(first).part(part, CURLU_DEFAULT_PORT)) ==
                                      to_lower(Url(second).part(part, CURLU_DEFAULT_PORT));
                             });
}

std::string resolve_url(const std::string& base, const std::string& reference) {
  Url url(base);
  url.follow(reference);
  return url.part(CURLUPART_URL);
}

}  // namespace kbuild
