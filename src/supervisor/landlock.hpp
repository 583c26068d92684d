#pragma once

#include "supervisor/plan.hpp"

namespace kbuild::supervisor {

// Zero if the kernel has none, or a filter hides it.
long landlock_version();

// Rules that let a process use the plan's mounts and no other file. They need only the first
// version of Landlock: the filter and the services cover what later ones add.
int rules_for(const Plan& plan);

// Rules under which every file can be read, except those in /proc that tell of processes.
int rules_hiding_proc();

void enforce(int rules);

}  // namespace kbuild::supervisor
