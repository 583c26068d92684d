#pragma once

#include <atomic>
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
  std::atomic<std::size_t> successes_ = 0;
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

  // The build has no other work. From now on, pauses and failed tries may take `patience` without
  // progress, and only for a fault that may pass, of a cache that is busy or has worked. A build
  // without new results waits only for one that is both, or each no-op would wait out an outage.
  void limit_to(std::chrono::seconds patience, bool has_worked, bool has_new_results);

  // A part of an upload is in the cache for good. A request that merely succeeds is no progress,
  // since an upload that always fails repeats its reads.
  void note_progress();

  void give_up();

 private:
  using Clock = std::chrono::steady_clock;

  bool await_try();
  bool is_worth_waiting_for(const Unavailable& fault) const;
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
  Clock::duration whole_patience_{};
  bool writes_fail_ = false;
  bool has_worked_ = false;
  bool has_new_results_ = false;
  bool has_given_up_ = false;
};

}  // namespace kbuild
