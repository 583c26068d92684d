#pragma once

#include <sys/types.h>

namespace kbuild::supervisor {

bool is_descendant(pid_t process);

// Like kill, or tgkill if `thread` is not zero, as if this process's descendants were the only
// processes. Returns a negative errno if it fails.
long signal_descendants(pid_t sender, pid_t target, pid_t thread, int signal);

// Returns once none is left. Orphans come to this process, so leaving a session hides none.
void end_descendants();

}  // namespace kbuild::supervisor
