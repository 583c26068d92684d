#pragma once

#include <atomic>
#include <csignal>
#include <stop_token>
#include <thread>

namespace kbuild {

// Undoes what kbuild's parent may have left it: an ignored SIGCHLD, and the duties of process 1.
// Process 1 does not return from here. It stays to reap orphans and to pass signals on, while a
// child goes on as kbuild. Call this before any thread exists.
void become_ordinary_process();

// Has the death of the parent, or of the reader of standard output, stop kbuild in good order.
void stop_with_parent();

// Turns SIGINT, SIGTERM and SIGHUP into a stop request, so that children are ended and scratch
// space is removed. A second signal ends kbuild at once. It must exist before any other thread
// does.
class SignalWatcher {
 public:
  SignalWatcher();
  SignalWatcher(SignalWatcher&&) = delete;
  ~SignalWatcher();

  std::stop_token stop_token() const { return stop_.get_token(); }
  int received() const { return received_; }

 private:
  void watch();

  sigset_t signals_;
  std::stop_source stop_;
  std::atomic<int> received_ = 0;
  std::jthread thread_;
};

}  // namespace kbuild
