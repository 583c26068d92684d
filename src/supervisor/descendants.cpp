#include "supervisor/descendants.hpp"

#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <vector>

namespace kbuild::supervisor {
namespace {

// Zero if the process is gone.
pid_t parent_of(pid_t process) {
  std::ifstream status("/proc/" + std::to_string(process) + "/status");
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with("PPid:")) {
      return std::stoi(line.substr(5));
    }
  }
  return 0;
}

std::vector<pid_t> descendants() {
  std::vector<pid_t> found;
  for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
    const auto id = static_cast<pid_t>(std::strtol(entry.path().filename().c_str(), nullptr, 10));
    if (id > 0 && is_descendant(id)) {
      found.push_back(id);
    }
  }
  return found;
}

}  // namespace

bool is_descendant(pid_t process) {
  for (pid_t parent = parent_of(process); parent > 0; parent = parent_of(parent)) {
    if (parent == getpid()) {
      return true;
    }
  }
  return false;
}

long signal_descendants(pid_t sender, pid_t target, pid_t thread, int signal) {
  if (target > 0) {
    if (!is_descendant(target)) {
      return -ESRCH;
    }
    const long result =
        thread == 0 ? kill(target, signal) : syscall(SYS_tgkill, target, thread, signal);
    return result < 0 ? -errno : 0;
  }
  const pid_t group = target == 0 ? getpgid(sender) : -target;
  long result = -ESRCH;
  for (const pid_t id : descendants()) {
    if (target == -1 ? id != sender : getpgid(id) == group) {
      result = kill(id, signal) < 0 ? -errno : 0;
    }
  }
  return result;
}

void end_descendants() {
  for (pid_t ended = 0; (ended = waitpid(-1, nullptr, WNOHANG | __WALL)) >= 0;) {
    if (ended == 0) {
      for (const pid_t id : descendants()) {
        kill(id, SIGKILL);
      }
      waitpid(-1, nullptr, __WALL);
    }
  }
}

}  // namespace kbuild::supervisor
