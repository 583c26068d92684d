#pragma once

#include "supervisor/lifelines.hpp"
#include "supervisor/plan.hpp"

namespace kbuild::supervisor {

// Answers one request, if one is waiting. A request is untrusted: whatever it names is opened
// first, and then checked by what the kernel says of the open file.
void serve(const Plan& plan, Lifelines& lifelines, int socket);

}  // namespace kbuild::supervisor
