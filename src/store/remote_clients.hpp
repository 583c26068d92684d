#pragma once

#include <mutex>

#include "support/http.hpp"

namespace kbuild {

// Sends a remote cache's requests from any thread, over connections that it keeps.
class CacheClients {
 public:
  CacheClients(Environment environment, Reporter& reporter, std::stop_token stop)
      : environment_(std::move(environment)), reporter_(reporter), stop_(std::move(stop)) {}

  // Tries once.
  HttpResponse send(HttpRequest request);

 private:
  Environment environment_;
  Reporter& reporter_;
  std::stop_token stop_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<HttpClient>> idle_;
};

// Throws Unavailable, with the text `failure`, if the answer says to try again.
void require_available(const HttpResponse& response, const std::string& failure);

}  // namespace kbuild
