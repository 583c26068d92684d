#include "signals.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <set>

namespace kbuild {
namespace {

// The kernel sends it once for each of the parent's threads, so a second one means nothing.
constexpr int parent_died = SIGUSR2;

// Blocks the signals that stop kbuild, and `other`, and returns them.
sigset_t block_stop_signals_and(int other) {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGINT, SIGTERM, SIGHUP, parent_died, other}) {
    // Respects nohup.
    struct sigaction current{};
    if (sigaction(number, nullptr, &current) == 0 &&
        (current.sa_handler != SIG_IGN || number != SIGHUP)) {
      sigaddset(&signals, number);
    }
  }
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  return signals;
}

[[noreturn]] void serve_as_init(pid_t child, const sigset_t& signals) {
  for (int number = 0;; sigwait(&signals, &number)) {
    if (number != 0 && number != SIGCHLD) {
      sigqueue(child, number, {});
    }
    int status = 0;
    for (pid_t ended = 0; (ended = waitpid(-1, &status, WNOHANG)) > 0;) {
      if (ended == child) {
        _exit(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
      }
    }
  }
}

}  // namespace

void become_ordinary_process() {
  // While it is ignored, the kernel discards the status of each child, and of theirs.
  static_cast<void>(std::signal(SIGCHLD, SIG_DFL));
  if (getpid() == 1) {
    const sigset_t signals = block_stop_signals_and(SIGCHLD);
    if (const pid_t child = fork(); child > 0) {
      serve_as_init(child, signals);
    }
  }
}

void stop_with_parent() {
  // Children would inherit SIG_IGN, but not a handler.
  static_cast<void>(std::signal(SIGPIPE, [](int) {}));
  prctl(PR_SET_PDEATHSIG, parent_died);
}

SignalWatcher::SignalWatcher()
    : signals_(block_stop_signals_and(SIGUSR1)), thread_([this] { watch(); }) {}

SignalWatcher::~SignalWatcher() { pthread_kill(thread_.native_handle(), SIGUSR1); }

void SignalWatcher::watch() {
  // One Ctrl-C arrives twice under process 1: from the terminal, and passed on with sigqueue.
  std::set<bool> routes;
  for (siginfo_t signal{}; signal.si_signo != SIGUSR1;) {
    if (sigwaitinfo(&signals_, &signal) < 0 || signal.si_signo == SIGUSR1) {
      continue;
    }
    if (signal.si_signo != parent_died && !routes.insert(signal.si_code == SI_QUEUE).second) {
      _exit(128 + signal.si_signo);
    }
    received_ = signal.si_signo;
    stop_.request_stop();
  }
}

}  // namespace kbuild
