#include "support/process.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <utility>

#include "support/error.hpp"

namespace kbuild {
namespace {

constexpr int tick_milliseconds = 50;

std::vector<char*> c_strings(Strings& strings) {
  std::vector<char*> pointers;
  for (std::string& text : strings) {
    pointers.push_back(text.data());
  }
  pointers.push_back(nullptr);
  return pointers;
}

// Runs in the child of vfork, so it makes only system calls. Returns if one fails.
void become(char* const* argv, char* const* variables, int output, pid_t parent) {
  // posix_spawn cannot ask for this, and nothing else ends a child once kbuild has been killed.
  prctl(PR_SET_PDEATHSIG, SIGTERM);
  if (getppid() != parent) {
    return;
  }
  if (output >= 0) {
    // In a session of its own, a program that would ask at the terminal fails instead of stopping.
    setsid();
    const auto put_at = [](int file, int number) {
      return dup2(file, number) >= 0 && fcntl(number, F_SETFD, 0) == 0;
    };
    if (!put_at(output, STDOUT_FILENO) || !put_at(output, STDERR_FILENO) ||
        !put_at(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO)) {
      return;
    }
  }
  sigset_t none;
  sigemptyset(&none);
  pthread_sigmask(SIG_SETMASK, &none, nullptr);
  execve(*argv, argv, variables);
}

// Without an `output`, the child shares kbuild's standard streams. It must not outlive this thread.
pid_t spawn(char* const* argv, char* const* variables, int output) {
  const pid_t parent = getpid();
  volatile int failure = 0;
  // NOLINTBEGIN(*vfork,*Vfork,*unsafe-functions): fork would copy the page tables for each command
  const pid_t id = vfork();
  if (id == 0) {
    become(argv, variables, output, parent);
    failure = errno;
    _exit(127);
  }
  // NOLINTEND(*vfork,*Vfork,*unsafe-functions)
  if (id > 0 && failure != 0) {
    waitpid(id, nullptr, 0);
    errno = failure;
  }
  if (id < 0 || failure != 0) {
    throw errno_error(fmt::format("cannot run {}", *argv));
  }
  return id;
}

// A child process that is never left running.
class Child {
 public:
  Child(const Command& command, const Descriptor& output) : own_group_(!command.interactive) {
    Strings argv = command.argv;
    Strings variables;
    for (const auto& [name, value] : command.environment) {
      variables.push_back(fmt::format("{}={}", name, value));
    }
    id_ = spawn(c_strings(argv).data(), c_strings(variables).data(), output.number());
  }

  Child(Child&&) = delete;

  ~Child() {
    if (id_ > 0) {
      kill(own_group_ ? -id_ : id_, SIGKILL);
      waitpid(id_, nullptr, 0);
    }
  }

  pid_t id() const { return id_; }

  int wait() {
    int status = 0;
    while (wait4(id_, &status, 0, &usage_) < 0) {
      if (errno != EINTR) {
        throw errno_error("cannot wait for a child process");
      }
    }
    id_ = 0;
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  }

  // The kernel starts a child's peak at its parent's, so a figure up to kbuild's own says nothing.
  std::uint64_t peak_memory() const {
    rusage own{};
    getrusage(RUSAGE_SELF, &own);
    return usage_.ru_maxrss > own.ru_maxrss ? static_cast<std::uint64_t>(usage_.ru_maxrss) * 1024
                                            : 0;
  }

 private:
  rusage usage_{};
  pid_t id_ = 0;
  bool own_group_;
};

// Returns false at the end of the stream.
bool collect(const Descriptor& pipe, std::string& output) {
  pollfd request{.fd = pipe.number(), .events = POLLIN, .revents = 0};
  if (poll(&request, 1, tick_milliseconds) <= 0) {
    return true;
  }
  std::array<char, 16384> buffer{};
  const ssize_t count = read(pipe.number(), buffer.data(), buffer.size());
  if (count > 0) {
    output.append(buffer.data(), static_cast<std::size_t>(count));
  }
  return count > 0 || (count < 0 && errno == EINTR);
}

}  // namespace

Environment current_environment() {
  Environment environment;
  for (char* const* entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text(*entry);
    if (const std::size_t equals = text.find('='); equals != std::string_view::npos) {
      environment.emplace(text.substr(0, equals), text.substr(equals + 1));
    }
  }
  return environment;
}

std::optional<std::string> variable(const Environment& environment, const std::string& name) {
  const auto found = environment.find(name);
  if (found == environment.end() || found->second.empty()) {
    return std::nullopt;
  }
  return found->second;
}

std::optional<fs::path> find_on_path(const Environment& environment, std::string_view program) {
  for (const fs::path folder : split(variable(environment, "PATH").value_or(""), ":")) {
    fs::path candidate = folder / program;
    // A relative entry would find programs in the project being built.
    if (folder.is_absolute() && access(candidate.c_str(), X_OK) == 0 &&
        fs::is_regular_file(candidate)) {
      return candidate;
    }
  }
  return std::nullopt;
}

ProcessResult run_process(const Command& command, const std::stop_token& stop,
                          const ProcessTick& on_tick) {
  if (command.interactive) {
    Child child(command, Descriptor());
    const std::stop_callback forward(stop, [id = child.id()] { kill(id, SIGTERM); });
    const int status = child.wait();
    throw_if_stopped(stop);
    return {.status = status};
  }
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) {
    throw errno_error("cannot create a pipe");
  }
  const Descriptor pipe(ends[0]);
  Child child(command, Descriptor(ends[1]));
  ProcessResult result;
  do {
    throw_if_stopped(stop);
    if (on_tick) {
      on_tick(child.id());
    }
  } while (collect(pipe, result.output));
  result.status = child.wait();
  result.peak_memory = child.peak_memory();
  return result;
}

}  // namespace kbuild
