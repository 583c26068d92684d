// Runs one command with the sandbox's paths and no namespace. It confines the command, does for it
// what Landlock cannot confine, and leaves none of its processes behind.

#include <fcntl.h>
#include <linux/capability.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdio>
#include <filesystem>

#include "supervisor/descendants.hpp"
#include "supervisor/landlock.hpp"
#include "supervisor/services.hpp"
#include "supervisor/system.hpp"

namespace kbuild::supervisor {
namespace {

// As bubblewrap's.
constexpr int failure_status = 1;
constexpr rlim_t fewest_files = 256;
static_assert(guest::lifeline_fd < fewest_files);

void print(std::FILE* stream, const std::string& line) {
  std::fputs((line + "\n").c_str(), stream);
}

void close_inherited_files() {
  std::vector<int> numbers;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    numbers.push_back(std::stoi(entry.path().filename()));
  }
  for (const int number : numbers) {
    if (number > STDERR_FILENO) {
      close(number);
    }
  }
}

// Root keeps its right to use other users' files, since a container's volumes often are such.
void drop_privileges() {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  std::array<__user_cap_data_struct, 2> sets{};
  checked(syscall(SYS_capget, &header, sets.data()), "capget");
  const std::uint32_t kept = sets[0].permitted & ((1U << CAP_DAC_OVERRIDE) | (1U << CAP_FOWNER));
  sets = {{{.effective = kept, .permitted = kept}}};
  checked(syscall(SYS_capset, &header, sets.data()), "capset");
  checked(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "PR_SET_NO_NEW_PRIVS");
}

void move_to(int file, int number) {
  checked(dup2(file, number), "cannot use descriptor " + std::to_string(number));
  close(file);
}

void require_room_for_descriptors() {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = std::max(files.rlim_cur, fewest_files);
  checked(setrlimit(RLIMIT_NOFILE, &files),
          "`ulimit -n` must allow " + std::to_string(fewest_files) + " open files");
}

int open_requests() {
  std::array<int, 2> ends{};
  checked(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()), "socketpair");
  const int on = 1;
  checked(setsockopt(ends[0], SOL_SOCKET, SO_PASSCRED, &on, sizeof on), "SO_PASSCRED");
  move_to(ends[1], guest::requests_fd);
  return ends[0];
}

void become_command(const Plan& plan, int rules, const sigset_t& signals) {
  checked(chdir(plan.host_folder().c_str()), plan.host_folder());
  sigprocmask(SIG_UNBLOCK, &signals, nullptr);  // NOLINT(concurrency-mt-unsafe): one thread
  // One lifeline then serves the processes that only fork. On a terminal, the group has to stay.
  if (getsid(0) == getppid()) {
    setpgid(0, 0);
  }
  if (plan.has_landlock) {
    enforce(rules);
  }
  std::string first =
      std::string(guest::exec_variable) + static_cast<char>(guest::ExecState::first);
  std::vector environment{first.data()};
  for (char** variable = environ; *variable != nullptr; ++variable) {
    environment.push_back(*variable);
  }
  environment.push_back(nullptr);
  checked(execve(plan.loader.c_str(), plan.command, environment.data()), plan.loader);
}

int wait_for(pid_t command, const Plan& plan, Lifelines& lifelines, int requests,
             const sigset_t& signals) {
  std::array<pollfd, 2> sources{
      {{.fd = checked(signalfd(-1, &signals, 0), "signalfd"), .events = POLLIN},
       {.fd = requests, .events = POLLIN}}};
  while (true) {
    poll(sources.data(), sources.size(), -1);
    if (sources[1].revents != 0) {
      serve(plan, lifelines, requests);
    }
    signalfd_siginfo signal{};
    if (sources[0].revents != 0 && read(sources[0].fd, &signal, sizeof signal) > 0 &&
        (signal.ssi_signo == SIGTERM || signal.ssi_signo == SIGHUP)) {
      return 128 + static_cast<int>(signal.ssi_signo);
    }
    int status = 0;
    for (pid_t ended = 0; (ended = waitpid(-1, &status, WNOHANG)) > 0;) {
      if (ended == command) {
        return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
      }
    }
  }
}

int supervise(const Plan& plan) {
  // A terminal sends its signals to the command as well, which decides what they mean. SIGTERM
  // also comes when kbuild dies.
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM}) {
    sigaddset(&signals, signal);
  }
  sigprocmask(SIG_BLOCK, &signals, nullptr);  // NOLINT(concurrency-mt-unsafe): one thread
  if (std::filesystem::read_symlink("/proc/self") != std::to_string(getpid())) {
    throw std::runtime_error("/proc shows another process namespace; mount it anew");
  }
  drop_privileges();
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  close_inherited_files();
  require_room_for_descriptors();
  move_to(plan.write_layout(), guest::layout_fd);
  const int requests = open_requests();
  Lifelines lifelines;
  checked(dup2(guest::layout_fd, guest::lifeline_fd), "dup2");  // Until the loader asks for one.
  const int rules = plan.has_landlock ? rules_for(plan) : -1;
  const pid_t command = checked(fork(), "fork");
  if (command == 0) {
    become_command(plan, rules, signals);
  }
  const int status = wait_for(command, plan, lifelines, requests, signals);
  end_descendants();
  return status;
}

int run(std::span<char*> arguments) {
  const std::string_view first = arguments.empty() ? "" : arguments[0];
  if (first == "--landlock-version") {
    print(stdout, std::to_string(landlock_version()));
    return 0;
  }
  if (first == "--print-folder") {
    print(stdout, std::filesystem::current_path());
    return 0;
  }
  if (first == "--hide-proc") {
    enforce(rules_hiding_proc());
    return checked(execvp(arguments[1], &arguments[1]), std::string("execvp ") + arguments[1]);
  }
  return supervise(Plan(arguments));
}

}  // namespace
}  // namespace kbuild::supervisor

// NOLINTNEXTLINE(bugprone-exception-escape): only a failure to report a failure gets this far
int main(int argc, char** argv) {
  using namespace kbuild::supervisor;
  try {
    return run(std::span(argv, static_cast<std::size_t>(argc)).subspan(1));
  } catch (const std::exception& error) {
    print(stderr, std::string("kbuild-supervisor: ") + error.what());
    return failure_status;
  }
}
