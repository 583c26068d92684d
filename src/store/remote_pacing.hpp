#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>

#include "support/outage.hpp"

namespace kbuild {

// A request was not sent, since earlier ones failed.
class NotSent : public Error {
 public:
  NotSent() : Error("the remote cache was not asked") {}
};

// A request of an upload has failed, and the upload may be tried again.
class Postponed : public Error {
 public:
  Postponed() : Error("the upload was postponed") {}
};

// When look-ups may ask a remote cache. The build waits for each, and a compile is the way out of
// any fault. So after a few tries all look-ups rest, and then one finds out whether they can go on.
class LookUpPacing {
 public:
  explicit LookUpPacing(std::stop_token stop) : stop_(std::move(stop)) {}

  // Throws what the last try threw, or NotSent during a rest.
  void send(const std::function<void()>& request);

  // The cache has shown that it works.
  void end_rest();

 private:
  using Clock = std::chrono::steady_clock;

  bool begin();
  void rest(Clock::duration at_least);

  std::stop_token stop_;
  std::mutex mutex_;
  int rests_ = 0;  // In a row.
  Clock::time_point rest_ends_;
};

// When uploads may ask a remote cache. After a failure they go one request at a time, with pauses
// that grow, for as long as the build has other work.
class UploadPacing {
 public:
  explicit UploadPacing(std::stop_token stop) : stop_(std::move(stop)) {}

  // Throws Postponed after a few tries, and NotSent once the uploads are given up. RefusedBytes
  // passes through.
  void send(const std::function<void()>& request, bool is_write);

  // The build has no other work. From now on, pauses and failed tries may take `patience` in all,
  // and only for a fault that may pass, of a cache that is busy or has worked.
  void limit_to(std::chrono::seconds patience, bool has_worked);

  void give_up();

 private:
  using Clock = std::chrono::steady_clock;

  bool await_try();
  void note_success(bool is_write);
  void note_failure(const Unavailable* fault, bool is_write, Clock::duration lost);

  std::stop_token stop_;
  std::mutex turn_;  // Held by the one request that may be tried while the cache is in trouble.
  std::mutex mutex_;
  std::condition_variable_any changed_;
  int failures_ = 0;
  Clock::time_point pause_ends_;
  Clock::time_point retry_after_;
  std::optional<Clock::duration> patience_;  // What is left of it.
  bool writes_fail_ = false;
  bool has_worked_ = false;
  bool has_given_up_ = false;
};

}  // namespace kbuild
