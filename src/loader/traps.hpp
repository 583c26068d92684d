#pragma once

namespace kbuild::guest {

// From now on, a trapped system call comes to the loader as a signal, and the loader answers it.
void handle_traps();

}  // namespace kbuild::guest
