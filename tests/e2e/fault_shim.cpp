// Preloaded into kbuild, this names each step that changes a file, and fails from a chosen one on.
//   FAULT_LOG   a file to which the names are added
//   FAULT_STEP  a pattern for a name
//   FAULT_KIND  "kill", or "full" for a full disk
#include <dlfcn.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string>

// NOLINTBEGIN(concurrency-mt-unsafe,readability-inconsistent-declaration-parameter-name)
namespace {

std::string path_of(int file) {
  std::array<char, 4096> path{};
  const std::string link = "/proc/self/fd/" + std::to_string(file);
  return file > STDERR_FILENO && readlink(link.c_str(), path.data(), path.size() - 1) > 0
             ? path.data()
             : "";
}

bool fails(const std::string& call, const std::string& path) {
  static std::atomic<bool> is_full = false;
  if (path.empty() || path.contains(':')) {  // A pipe or a socket.
    return false;
  }
  const std::string name = call + " " + path;
  if (const char* log = std::getenv("FAULT_LOG")) {
    const int file = open(log, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    syscall(SYS_write, file, (name + '\n').c_str(), name.size() + 1);
    close(file);
  }
  const char* step = std::getenv("FAULT_STEP");
  const char* kind = std::getenv("FAULT_KIND");
  if (step != nullptr && kind != nullptr && fnmatch(step, name.c_str(), FNM_PATHNAME) == 0) {
    if (std::string(kind) == "kill") {
      kill(getpid(), SIGKILL);
    }
    is_full = true;
  }
  errno = is_full ? ENOSPC : errno;
  return is_full;
}

template <typename Function>
Function* real(Function& /*own*/, const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

}  // namespace

extern "C" {

ssize_t write(int file, const void* bytes, size_t size) {
  return fails("write", path_of(file)) ? -1 : real(write, "write")(file, bytes, size);
}

ssize_t sendfile(int to, int from, off_t* offset, size_t size) noexcept {
  return fails("copy", path_of(to)) ? -1 : real(sendfile, "sendfile")(to, from, offset, size);
}

int rename(const char* from, const char* to) noexcept {
  return fails("rename", to) ? -1 : real(rename, "rename")(from, to);
}

int renameat2(int here, const char* from, int there, const char* to, unsigned flags) noexcept {
  return fails("swap", to) ? -1 : real(renameat2, "renameat2")(here, from, there, to, flags);
}

int syncfs(int file) noexcept {
  return fails("sync", path_of(file)) ? -1 : real(syncfs, "syncfs")(file);
}
}
// NOLINTEND(concurrency-mt-unsafe,readability-inconsistent-declaration-parameter-name)
