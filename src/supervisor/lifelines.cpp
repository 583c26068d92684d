#include "supervisor/lifelines.hpp"

#include <fcntl.h>
#include <poll.h>

#include <array>
#include <csignal>

#include "supervisor/descendants.hpp"

namespace kbuild::supervisor {

long Lifelines::open_for(pid_t process) {
  ends_.remove_if([](const OpenFile& end) {
    pollfd lacks_reader{.fd = end.number()};
    return poll(&lacks_reader, 1, 0) > 0;
  });
  const pid_t group = getpgid(process);
  const bool is_own_group = is_descendant(group);
  if (!is_own_group && !is_descendant(process)) {
    return -ESRCH;
  }
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) < 0) {
    return -errno;
  }
  ends_.emplace_back(ends[1]);
  fcntl(ends[0], F_SETOWN, is_own_group ? -group : process);
  fcntl(ends[0], F_SETSIG, SIGKILL);
  fcntl(ends[0], F_SETFL, O_ASYNC);
  return ends[0];
}

}  // namespace kbuild::supervisor
