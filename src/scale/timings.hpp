#pragma once

#include "generate/job.hpp"

namespace kbuild {

// Of two files that time one compile, the later one counts.
Timings read_timings(const Strings& files);

// Throws now, rather than after the build, if `file` holds something else.
void require_timings_or_nothing(const fs::path& file);

// Adds to what the file holds already.
void record_timings(const fs::path& file, const Timings& timings);

}  // namespace kbuild
