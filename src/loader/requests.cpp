#include "loader/requests.hpp"

#include "loader/messages.hpp"

namespace kbuild::guest {
namespace {

long despite_signals(long number, int socket, msghdr& message, int flags) {
  long result = -EINTR;
  while (result == -EINTR) {
    result = call(number, socket, &message, flags);
  }
  return result;
}

iovec part(const void* bytes, std::size_t size) {
  return {.iov_base = const_cast<void*>(bytes), .iov_len = size};
}

}  // namespace

long ask_supervisor(const Request& request, const char* path, const char* other_path) {
  std::array<int, 2> ends{};
  if (const long result =
          call(SYS_socketpair, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data());
      result < 0) {
    return result;
  }
  std::array parts{part(&request, sizeof request), part(path, std::string_view(path).size() + 1),
                   part(other_path, std::string_view(other_path).size() + 1)};
  PassedDescriptor passed{.number = ends[1]};
  msghdr message{.msg_iov = parts.data(),
                 .msg_iovlen = parts.size(),
                 .msg_control = &passed,
                 .msg_controllen = sizeof passed};
  long result = despite_signals(SYS_sendmsg, requests_fd, message, MSG_NOSIGNAL);
  call(SYS_close, ends[1]);
  if (result > 0) {
    result = -EIO;
    parts[0] = part(&result, sizeof result);
    passed.number = -1;
    message.msg_iovlen = 1;
    despite_signals(SYS_recvmsg, ends[0], message, MSG_CMSG_CLOEXEC);
    if (gives_descriptor(request.service) && result >= 0) {
      result = passed.number >= 0 ? passed.number : -EMFILE;
    }
  }
  call(SYS_close, ends[0]);
  return result;
}

void renew_lifeline() {
  if (const long fd = ask_supervisor({.service = Service::lifeline}); fd >= 0) {
    call(SYS_dup2, fd, lifeline_fd);
    call(SYS_close, fd);
  }
}

}  // namespace kbuild::guest
