#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>

#include "support/json.hpp"
#include "support/process.hpp"
#include "support/reporter.hpp"
#include "support/s3.hpp"

namespace kbuild {

struct FileRange {
  fs::path file;
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
};

// How long a request keeps trying. Times are in seconds.
struct Patience {
  int retries = 6;
  long connecting = 30;
  long stalled = 300;  // A server may think for minutes about a large commit.
  std::uint64_t longest_wait = 600;
  bool is_announced = true;
};

struct HttpRequest {
  std::string method = "GET";
  std::string url;
  Strings headers;
  std::string bearer;  // A secret. It follows no redirect to another origin, and is never shown.
  std::string scheme = "Bearer";
  std::optional<S3Access> s3;  // Signs the request, which then follows no redirect.
  std::string body;
  std::optional<FileRange> streamed;  // Sent in place of `body`.
  std::function<void(std::uint64_t sent)> on_progress;
  bool repeatable = true;   // False if it may be sent again only after a plain refusal.
  bool can_shrink = false;  // If so, a 504 is handed back, for the caller to ask for less.
  Patience patience;
};

HttpRequest json_request(const std::string& url, const Json& body);

struct HttpResponse {
  long status = 0;
  std::map<std::string, std::string> headers;  // By lower-case name.
  std::string body;
  std::string request;  // For messages: the method and the URL, without any secret.
  std::optional<std::uint64_t> retry_after;  // In seconds.

  bool succeeded() const { return status >= 200 && status < 300; }
  std::string header(const std::string& name) const;

  // Says what was asked and what the server answered.
  Error failure(const std::string& hint = {}) const;

  // Throws if the request failed or the body is no JSON.
  Json json() const;
};

// Keeps its connections open between requests. Honours the proxy and certificate variables.
class HttpClient {
 public:
  HttpClient(const Environment& environment, Reporter& reporter, std::stop_token stop);

  // Follows redirects, and tries a few times over after a fault that may pass. Gives the last
  // answer, whatever its status; throws if there was none, and then Unavailable if that may pass.
  HttpResponse send(const HttpRequest& request);

 private:
  HttpResponse send_with_retries(const HttpRequest& request);

  std::shared_ptr<void> handle_;
  std::optional<std::string> certificates_;
  Reporter& reporter_;
  std::stop_token stop_;
};

// Whether two URLs have one scheme, host and port.
bool same_origin(const std::string& first, const std::string& second);

// `reference` may be relative to `base`.
std::string resolve_url(const std::string& base, const std::string& reference);

}  // namespace kbuild
