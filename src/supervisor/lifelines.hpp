#pragma once

#include <sys/types.h>

#include <list>

#include "supervisor/system.hpp"

namespace kbuild::supervisor {

// A lifeline is a pipe whose other end only this process holds. When that closes, even by SIGKILL,
// the kernel kills the pipe's owner. Its holder can make the kernel signal the owner at any time,
// so that is never this process, nor a group that it shares with others.
class Lifelines {
 public:
  // Returns the end that `process` is to hold, or a negative errno.
  long open_for(pid_t process);

 private:
  std::list<OpenFile> ends_;
};

}  // namespace kbuild::supervisor
