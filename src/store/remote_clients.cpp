#include "store/remote_clients.hpp"

#include <fmt/format.h>

#include "support/http_exchange.hpp"
#include "support/outage.hpp"

namespace kbuild {

HttpResponse CacheClients::send(HttpRequest request) {
  // A compile is the way out of any fault, so a request gives up soon.
  request.patience = {.retries = 0, .connecting = 5, .stalled = 10};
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

void require_available(const HttpResponse& response, const std::string& failure) {
  if (!status_may_pass(response.status)) {
    return;
  }
  if (response.status != 429 && response.status != 503 && !response.retry_after) {
    throw Unavailable(failure);
  }
  constexpr std::uint64_t a_day = 24ULL * 3600;
  const std::uint64_t wait = std::min(response.retry_after.value_or(0), a_day);
  throw Unavailable::busy(
      wait == 0 ? failure : fmt::format("{}, and the server asks to wait {} s", failure, wait),
      std::chrono::seconds(wait));
}

}  // namespace kbuild
