#pragma once

#include <curl/curl.h>

#include "support/http.hpp"

namespace kbuild {

// One request and what came of it, with no redirect and no retry.
struct HttpExchange {
  HttpResponse response;
  std::string fault;  // Why there is no whole answer. Empty if there is one.
  bool fault_may_pass = false;
  bool is_untrusted = false;
};

// Whether trying again can help.
bool may_pass(CURLcode status);
bool status_may_pass(long status);

bool is_certificate_fault(CURLcode status);

using HeaderList = std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)>;
HeaderList header_list(const Strings& lines);

// Of the last answer. A wait is in seconds, whether the server gave those or a date.
std::map<std::string, std::string> headers_of(CURL* curl);
std::optional<std::uint64_t> requested_wait(CURL* curl, const HttpResponse& response);

HttpExchange exchange_once(void* curl, const HttpRequest& request,
                           const std::optional<std::string>& certificates,
                           const std::stop_token& stop);

}  // namespace kbuild
