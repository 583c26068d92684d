#pragma once

#include <sys/socket.h>

namespace kbuild::guest {

// The control data of a message that carries one descriptor.
struct PassedDescriptor {
  std::size_t size = CMSG_LEN(sizeof(int));
  int level = SOL_SOCKET;
  int type = SCM_RIGHTS;
  int number = -1;
};

}  // namespace kbuild::guest
