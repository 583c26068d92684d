#pragma once

#include "toolchain/host.hpp"

namespace kbuild {

// Which fault of a server made micromamba or pip fail, if it is one that may pass. Neither tells by
// its exit code, and both give up within seconds. `pip_log` is what pip's --log holds.
std::optional<std::string> passing_fault(const std::string& output, const std::string& pip_log);

// Has micromamba trust what kbuild does, unless the user's settings name its certificates. Left
// alone, it ignores SSL_CERT_FILE and prefers a list of conda's to the host's. All that it
// would write into the home or TMPDIR goes to `scratch`, which must be empty.
Environment micromamba_environment(const Host& host, const fs::path& scratch);

// Leaves a second run of micromamba only the archives at the top of its package cache.
void discard_failed_try(const fs::path& prefix, const fs::path& cache);

// Under `mirrored_channels`, micromamba 2.9 unpacks a lock's packages where it then does not look.
// If that failed `command`, this runs it again on what it has downloaded, without any settings.
ProcessResult despite_mirrored_channels(ProcessResult result, Command command,
                                        const std::stop_token& stop);

}  // namespace kbuild
