#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "support/error.hpp"
#include "support/process.hpp"

namespace kbuild {

// A server gave no answer, or one that says to try again.
class Unavailable : public Error {
 public:
  using Error::Error;

  static Unavailable busy(const std::string& message, std::chrono::seconds retry_after);

  // Whether it is there, and throttles.
  bool is_busy() const { return retry_after_.has_value(); }
  std::chrono::seconds retry_after() const { return retry_after_.value_or(std::chrono::seconds()); }

 private:
  std::optional<std::chrono::seconds> retry_after_;
};

// The pause after that many earlier failures: up to 0.25 s at first, and up to 32 s in the end. Up
// to half of it is left out at random, so that machines which were refused together drift apart.
std::chrono::milliseconds jittered_backoff(int failures);

// A variable that holds a number of seconds.
std::chrono::seconds patience_from(const Environment& environment, const char* name,
                                   std::chrono::seconds otherwise);

// How long a download waits for a server that is down or busy: KBUILD_DOWNLOAD_PATIENCE.
std::chrono::seconds download_patience(const Environment& environment);

// Spaces out the tries at one server, from its first failure on.
class Outage {
 public:
  // The longest Retry-After that is waited for.
  static constexpr std::chrono::seconds longest_requested_wait{600};

  // Notes a failure. Gives the wait before the next try, or nothing once `patience` has run out.
  std::optional<std::chrono::milliseconds> next_wait(std::chrono::milliseconds patience,
                                                     std::chrono::seconds requested = {});

 private:
  std::chrono::steady_clock::time_point start_;
  int failures_ = 0;
};

// "<failure>; trying again in 4 s".
std::string waiting_notice(const std::string& failure, std::chrono::milliseconds wait);

}  // namespace kbuild
