#include "store/remote_pacing.hpp"

#include "store/remote_storage.hpp"

namespace kbuild {
namespace {

using std::chrono::seconds;

constexpr int tries_if_down = 3;
constexpr int tries_if_busy = 5;
constexpr seconds longest_look_up_wait{10};
// A rest starts at a second or two.
constexpr int first_rest = 3;
// A server that lets each try time out may then cost a tenth of the build's time.
constexpr int rest_per_try = 10;

int most_tries(const Unavailable& fault) { return fault.is_busy() ? tries_if_busy : tries_if_down; }

}  // namespace

void LookUpPacing::send(const std::function<void()>& request) {
  const bool follows_rest = begin();
  std::size_t seen = successes_;
  int tries = 0;
  Clock::duration lost{};
  for (int failures = 0;; ++failures) {
    const Clock::time_point start = Clock::now();
    try {
      request();
      end_rest();
      return;
    } catch (const Unavailable& fault) {
      // A cache that limits the rate serves others meanwhile, so this request's turn will come.
      if (const std::size_t before = std::exchange(seen, successes_);
          seen != before && fault.is_busy()) {
        tries = 0;
        lost = {};
      }
      const Clock::duration taken = Clock::now() - start;
      lost += taken + fault.retry_after();
      if (follows_rest || ++tries >= most_tries(fault) || lost > longest_look_up_wait) {
        rest(std::max<Clock::duration>(fault.retry_after(), rest_per_try * taken));
        throw;
      }
      pause_for(fault.retry_after() + jittered_backoff(std::min(failures, first_rest)), stop_);
    } catch (const std::exception&) {
      rest({});
      throw;
    }
  }
}

// Says whether this request is the one that follows a rest.
bool LookUpPacing::begin() {
  const std::scoped_lock lock(mutex_);
  if (rests_ == 0) {
    return false;
  }
  if (Clock::now() < rest_ends_) {
    throw NotSent();
  }
  rest_ends_ = Clock::time_point::max();
  return true;
}

void LookUpPacing::rest(Clock::duration at_least) {
  const std::scoped_lock lock(mutex_);
  // Requests that were under way together count as one failure.
  rests_ += rests_ == 0 || rest_ends_ == Clock::time_point::max() ? 1 : 0;
  rest_ends_ = Clock::now() + at_least + jittered_backoff(first_rest + rests_ - 1);
}

void LookUpPacing::end_rest() {
  const std::scoped_lock lock(mutex_);
  rests_ = 0;
  ++successes_;
}

void UploadPacing::send(const std::function<void()>& request, bool is_write) {
  std::unique_lock turn(turn_, std::defer_lock);
  for (int tries = 1;; ++tries) {
    if (!turn.owns_lock()) {
      turn.lock();
    }
    if (const bool is_in_trouble = await_try(); !is_in_trouble) {
      turn.unlock();
    }
    const Clock::time_point start = Clock::now();
    // Tries that run side by side lose the same time.
    const auto lost = [&] { return turn.owns_lock() ? Clock::now() - start : Clock::duration(); };
    try {
      request();
      note_success(is_write);
      return;
    } catch (const RefusedBytes&) {
      throw;
    } catch (const Unavailable& fault) {
      note_failure(&fault, is_write, lost());
      if (tries >= most_tries(fault)) {
        throw Postponed();
      }
    } catch (const std::exception&) {
      note_failure(nullptr, is_write, lost());
      throw Postponed();
    }
  }
}

// Says whether the cache is in trouble.
bool UploadPacing::await_try() {
  std::unique_lock lock(mutex_);
  while (true) {
    throw_if_stopped(stop_);
    const Clock::time_point now = Clock::now();
    const Clock::time_point latest =
        patience_ ? now + std::max(*patience_, {}) : Clock::time_point::max();
    has_given_up_ |= retry_after_ > latest;
    if (has_given_up_) {
      throw NotSent();
    }
    const Clock::time_point due = std::max(retry_after_, std::min(pause_ends_, latest));
    if (due <= now) {
      return failures_ > 0;
    }
    const bool is_limited = patience_.has_value();
    changed_.wait_until(lock, stop_, due,
                        [&] { return has_given_up_ || patience_.has_value() != is_limited; });
    if (is_limited && patience_) {
      *patience_ -= Clock::now() - now;
    }
  }
}

// A bucket that refuses writes still answers reads, so those do not end its trouble.
void UploadPacing::note_success(bool is_write) {
  const std::scoped_lock lock(mutex_);
  writes_fail_ &= !is_write;
  failures_ = writes_fail_ ? failures_ : 0;
  has_worked_ = true;
}

void UploadPacing::note_failure(const Unavailable* fault, bool is_write, Clock::duration lost) {
  const std::scoped_lock lock(mutex_);
  const Clock::time_point now = Clock::now();
  writes_fail_ |= is_write;
  if (fault != nullptr) {
    retry_after_ = std::max(retry_after_, now + fault->retry_after());
  }
  // Requests that were under way together count as one failure.
  if (now >= pause_ends_) {
    pause_ends_ = std::max(now, retry_after_) + jittered_backoff(failures_++);
  }
  if (patience_) {
    *patience_ -= lost;
    has_given_up_ |=
        *patience_ <= Clock::duration() || fault == nullptr || !is_worth_waiting_for(*fault);
    changed_.notify_all();
  }
}

// The caller holds the lock.
bool UploadPacing::is_worth_waiting_for(const Unavailable& fault) const {
  if (fault.is_busy() && has_worked_) {
    return true;
  }
  return (fault.is_busy() || has_worked_) && (has_new_results_ || failures_ < tries_if_busy);
}

void UploadPacing::limit_to(seconds patience, bool has_worked, bool has_new_results) {
  const std::scoped_lock lock(mutex_);
  patience_ = whole_patience_ = patience;
  has_worked_ |= has_worked;
  has_new_results_ = has_new_results;
  // The cache may have come back during a long pause.
  failures_ = std::min(failures_, 1);
  pause_ends_ = {};
  changed_.notify_all();
}

void UploadPacing::note_progress() {
  const std::scoped_lock lock(mutex_);
  if (patience_) {
    patience_ = whole_patience_;
  }
}

void UploadPacing::give_up() {
  const std::scoped_lock lock(mutex_);
  has_given_up_ = true;
  changed_.notify_all();
}

}  // namespace kbuild
