#include "supervisor/services.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstring>
#include <filesystem>

#include "loader/messages.hpp"
#include "supervisor/descendants.hpp"
#include "supervisor/system.hpp"

namespace kbuild::supervisor {
namespace {

namespace fs = std::filesystem;
using guest::Request;
using guest::Service;

constexpr std::string_view own_process = "/proc/self";

long result_of(long result) { return result < 0 ? -errno : result; }

class Services {
 public:
  Services(const Plan& plan, Lifelines& lifelines, pid_t sender)
      : plan_(plan), lifelines_(lifelines), sender_(sender) {}

  long answer(const Request& request, const std::string& path, const std::string& other) const {
    const auto& numbers = request.numbers;
    switch (request.service) {
      case Service::signal:
        return signal_descendants(sender_, static_cast<pid_t>(numbers[0]),
                                  static_cast<pid_t>(numbers[1]), static_cast<int>(numbers[2]));
      case Service::open_own:
        return open_own(path);
      case Service::lifeline:
        return lifelines_.open_for(sender_);
      case Service::change_mode:
        return with_writable(path, [&](const OpenFile& file) {
          return result_of(chmod(file.path().c_str(), static_cast<mode_t>(numbers[0])));
        });
      case Service::set_times:
        return with_writable(path, [&](const OpenFile& file) {
          const std::array<timespec, 2> times{{{.tv_sec = numbers[0], .tv_nsec = numbers[1]},
                                               {.tv_sec = numbers[2], .tv_nsec = numbers[3]}}};
          return result_of(utimensat(AT_FDCWD, file.path().c_str(), times.data(), 0));
        });
      case Service::rename:
      case Service::link:
        return with_entry(path, [&](int from_folder, const char* from) {
          return with_entry(other, [&](int to_folder, const char* to) {
            if (request.service == Service::link) {
              return result_of(linkat(from_folder, from, to_folder, to, 0));
            }
            const auto flags =
                static_cast<unsigned>(numbers[0]) & (RENAME_NOREPLACE | RENAME_EXCHANGE);
            return result_of(renameat2(from_folder, from, to_folder, to, flags));
          });
        });
    }
    return -EINVAL;
  }

 private:
  std::string as_sender(const std::string& path) const {
    return "/proc/" + std::to_string(sender_) + path.substr(own_process.size());
  }

  long open_own(std::string path) const {
    if (path.ends_with('/')) {
      path.pop_back();
    }
    for (const std::string_view name : {"", "/cmdline", "/comm", "/fd", "/limits", "/maps", "/stat",
                                        "/statm", "/status", "/task"}) {
      // The sender may have ended, and left its number to another process.
      if (path == std::string(own_process).append(name) && is_descendant(sender_)) {
        return result_of(open(as_sender(path).c_str(), O_RDONLY | O_CLOEXEC));
      }
    }
    return -ENOENT;
  }

  template <typename Action>
  long with_writable(const std::string& path, const Action& action) const {
    const bool is_held = path.starts_with(std::string(own_process) + "/");
    const OpenFile file(open((is_held ? as_sender(path) : path).c_str(),
                             O_PATH | O_CLOEXEC | (is_held ? 0 : O_NOFOLLOW)));
    if (file.number() < 0) {
      return -errno;
    }
    std::error_code unnamed;
    const std::string real = fs::read_symlink(file.path(), unnamed).string() + "/";
    const bool is_writable = std::ranges::any_of(plan_.mounts, [&](const Mount& mount) {
      return mount.access == guest::Access::writable && real.starts_with(mount.host + "/");
    });
    return is_writable && !unnamed ? action(file) : -EROFS;
  }

  // Gives `action` a folder that may be changed, and a name in it.
  template <typename Action>
  long with_entry(const std::string& path, const Action& action) const {
    const std::size_t end = path.find_last_not_of('/');
    const std::size_t name = end == std::string::npos ? 0 : path.rfind('/', end) + 1;
    return with_writable(path.substr(0, name), [&](const OpenFile& folder) {
      return action(folder.number(), path.c_str() + name);
    });
  }

  const Plan& plan_;
  Lifelines& lifelines_;
  pid_t sender_;
};

void reply(int socket, long result, bool is_descriptor) {
  const OpenFile file(is_descriptor ? static_cast<int>(result) : -1);
  guest::PassedDescriptor passed{.number = file.number()};
  iovec part{.iov_base = &result, .iov_len = sizeof result};
  const msghdr message{.msg_iov = &part,
                       .msg_iovlen = 1,
                       .msg_control = is_descriptor ? &passed : nullptr,
                       .msg_controllen = is_descriptor ? sizeof passed : 0};
  sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
}

}  // namespace

void serve(const Plan& plan, Lifelines& lifelines, int socket) {
  Request request{};
  std::array<char, (2 * guest::path_limit) + 2> paths{};
  std::array<iovec, 2> parts{{{.iov_base = &request, .iov_len = sizeof request},
                              {.iov_base = paths.data(), .iov_len = paths.size() - 2}}};
  // There is room for the sender and for one descriptor. The kernel closes any others.
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(ucred)) + CMSG_LEN(sizeof(int))> control{};
  msghdr message{.msg_iov = parts.data(),
                 .msg_iovlen = parts.size(),
                 .msg_control = control.data(),
                 .msg_controllen = control.size()};
  if (recvmsg(socket, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC) < 0) {
    return;
  }
  ucred sender{};
  int passed = -1;
  for (cmsghdr* part = CMSG_FIRSTHDR(&message); part != nullptr;
       part = CMSG_NXTHDR(&message, part)) {
    if (part->cmsg_type == SCM_CREDENTIALS) {
      std::memcpy(&sender, CMSG_DATA(part), sizeof sender);
    } else if (part->cmsg_type == SCM_RIGHTS) {
      std::memcpy(&passed, CMSG_DATA(part), sizeof passed);
    }
  }
  const OpenFile answers(passed);
  if (passed >= 0 && sender.pid > 0) {
    const std::string path = paths.data();
    const long result =
        Services(plan, lifelines, sender.pid).answer(request, path, &paths[path.size() + 1]);
    reply(passed, result, gives_descriptor(request.service) && result >= 0);
  }
}

}  // namespace kbuild::supervisor
