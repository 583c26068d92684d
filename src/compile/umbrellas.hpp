#pragma once

#include "generate/job.hpp"
#include "store/action_result.hpp"
#include "store/store.hpp"

namespace kbuild {

// A light compile shows that an umbrella which it names is under a false condition.
bool may_have_read_umbrella(const Cost& cost);

// What one of Torch's umbrella headers brings into a source, and which narrower ones would do.
// Those follow the first line. Nothing if the source includes none, or would gain little without
// it.
std::optional<std::string> umbrella_advice(const Store& store, const Job& job,
                                           const std::string& source);

}  // namespace kbuild
