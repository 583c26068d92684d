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
  seconds requested{};
  for (int tries = 1;; ++tries) {
    const Clock::time_point start = Clock::now();
    try {
      request();
      end_rest();
      return;
    } catch (const Unavailable& fault) {
      requested += fault.retry_after();
      if (follows_rest || tries >= most_tries(fault) || requested > longest_look_up_wait) {
        rest(std::max<Clock::duration>(fault.retry_after(), rest_per_try * (Clock::now() - start)));
        throw;
      }
      pause_for(fault.retry_after() + jittered_backoff(tries - 1), stop_);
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
        *patience_ <= Clock::duration() || fault == nullptr || !(fault->is_busy() || has_worked_);
    changed_.notify_all();
  }
}

void UploadPacing::limit_to(seconds patience, bool has_worked) {
  const std::scoped_lock lock(mutex_);
  patience_ = patience;
  has_worked_ |= has_worked;
  // The cache may have come back during a long pause.
  failures_ = std::min(failures_, 1);
  pause_ends_ = {};
  changed_.notify_all();
}

void UploadPacing::give_up() {
  const std::scoped_lock lock(mutex_);
  has_given_up_ = true;
  changed_.notify_all();
}

}  // namespace kbuild
