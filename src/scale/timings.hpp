#pragma once

#include "generate/job.hpp"

namespace kbuild {

// Of two files that time one compile, the later one counts.
Timings read_timings(const Strings& files);

// Adds to what the file holds already.
void record_timings(const fs::path& file, const Timings& timings);

}  // namespace kbuild
