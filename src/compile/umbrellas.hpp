#pragma once

#include "generate/job.hpp"
#include "store/store.hpp"

namespace kbuild {

// What one of Torch's umbrella headers brings into a source, and which narrower ones would do.
// Nothing if the source includes none, or would gain little without it.
std::optional<std::string> umbrella_advice(const Store& store, const Job& job,
                                           const std::string& source);

}  // namespace kbuild
