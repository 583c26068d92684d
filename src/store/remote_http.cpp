#include <fmt/format.h>

#include <mutex>

#include "store/remote_storage.hpp"
#include "support/encoding.hpp"
#include "support/http.hpp"

namespace kbuild {
namespace {

// A compile is the way out of any fault, so a request gives up soon.
constexpr Patience patience{
    .retries = 2, .connecting = 5, .stalled = 10, .longest_wait = 10, .is_announced = false};

HttpRequest with_credentials(const Environment& environment) {
  const auto& [token, user, password] = credential_variables;
  HttpRequest request{.bearer = std::string(trim(variable(environment, token).value_or(""))),
                      .patience = patience};
  if (request.bearer.find_first_of("\r\n") != std::string::npos) {
    throw UsageError(fmt::format("{} holds more than one line", token));
  }
  if (const auto name = variable(environment, user); name && request.bearer.empty()) {
    request.scheme = "Basic";
    request.bearer = base64(*name + ":" + variable(environment, password).value_or(""));
  }
  return request;
}

Error refusal(const HttpResponse& response) {
  const auto& [token, user, password] = credential_variables;
  std::string hint;
  if (response.status == 401 || response.status == 403) {
    hint = fmt::format("check {}, or {} and {}", token, user, password);
  } else if (response.status == 405) {
    hint = "let the server take PUT requests, or pass --remote-cache-read-only";
  }
  return response.failure(hint);
}

class HttpStorage final : public RemoteStorage {
 public:
  HttpStorage(const std::string& url, const Environment& environment, Reporter& reporter,
              std::stop_token stop)
      : base_(url.ends_with('/') ? url : url + "/"),
        blank_(with_credentials(environment)),
        environment_(environment),
        reporter_(reporter),
        stop_(std::move(stop)) {}

  std::optional<std::string> get(std::string_view kind, const Digest& key) override {
    HttpResponse response = send(blank_, kind, key);
    if (response.status == 404) {
      return std::nullopt;
    }
    if (!response.succeeded()) {
      throw refusal(response);
    }
    return std::move(response.body);
  }

  bool has(std::string_view kind, const Digest& key) override {
    HttpRequest request = blank_;
    request.method = "HEAD";
    return send(std::move(request), kind, key).succeeded();
  }

  bool put(std::string_view kind, const Digest& key, std::string bytes) override {
    HttpRequest request = blank_;
    request.method = "PUT";
    request.headers = {"Content-Type: application/octet-stream"};
    request.body = std::move(bytes);
    const HttpResponse response = send(std::move(request), kind, key);
    constexpr long too_large = 413;
    if (!response.succeeded() && response.status != too_large) {
      throw refusal(response);
    }
    return response.succeeded();
  }

 private:
  HttpResponse send(HttpRequest request, std::string_view kind, const Digest& key) {
    request.url = fmt::format("{}{}/{}", base_, kind, key.hex());
    std::unique_lock lock(mutex_);
    if (idle_.empty()) {
      idle_.push_back(std::make_unique<HttpClient>(environment_, reporter_, stop_));
    }
    std::unique_ptr<HttpClient> client = std::move(idle_.back());
    idle_.pop_back();
    lock.unlock();
    HttpResponse response = client->send(request);
    lock.lock();
    idle_.push_back(std::move(client));
    return response;
  }

  std::string base_;
  HttpRequest blank_;
  Environment environment_;
  Reporter& reporter_;
  std::stop_token stop_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<HttpClient>> idle_;  // Each keeps its connection.
};

}  // namespace

std::unique_ptr<RemoteStorage> http_storage(const std::string& url, const Environment& environment,
                                            Reporter& reporter, const std::stop_token& stop) {
  return std::make_unique<HttpStorage>(url, environment, reporter, stop);
}

}  // namespace kbuild
