#include <fmt/format.h>

#include "store/remote_clients.hpp"
#include "store/remote_storage.hpp"
#include "support/encoding.hpp"

namespace kbuild {
namespace {

HttpRequest with_credentials(const Environment& environment) {
  const auto& [token, user, password] = credential_variables;
  HttpRequest request{.bearer = std::string(trim(variable(environment, token).value_or("")))};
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
              const std::stop_token& stop)
      : base_(url.ends_with('/') ? url : url + "/"),
        blank_(with_credentials(environment)),
        clients_(environment, reporter, stop) {}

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

  void put(std::string_view kind, const Digest& key, std::string bytes) override {
    HttpRequest request = blank_;
    request.method = "PUT";
    request.headers = {"Content-Type: application/octet-stream"};
    request.body = std::move(bytes);
    const HttpResponse response = send(std::move(request), kind, key);
    // bazel-remote answers 400 to a blob over its limit, and 507 while it has no room for one.
    if (contains(std::array{400L, 413L, 507L}, response.status)) {
      throw RefusedBytes(response.failure().what());
    }
    if (!response.succeeded()) {
      throw refusal(response);
    }
  }

 private:
  HttpResponse send(HttpRequest request, std::string_view kind, const Digest& key) {
    request.url = fmt::format("{}{}/{}", base_, kind, key.hex());
    HttpResponse response = clients_.send(std::move(request));
    if (!response.succeeded()) {
      require_available(response, response.failure().what());
    }
    return response;
  }

  std::string base_;
  HttpRequest blank_;
  CacheClients clients_;
};

}  // namespace

std::unique_ptr<RemoteStorage> http_storage(const std::string& url, const Environment& environment,
                                            Reporter& reporter, const std::stop_token& stop) {
  return std::make_unique<HttpStorage>(url, environment, reporter, stop);
}

}  // namespace kbuild
