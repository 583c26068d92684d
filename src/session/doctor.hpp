#pragma once

#include <chrono>

#include "session/request.hpp"
#include "toolchain/host.hpp"

namespace kbuild {

// The checks of `doctor` that go the way of a build. Each throws, or says what it found.

// Whether the store holds, or its sources deliver within `limit`, all that a build of the request
// would fetch. Outside a project, the selection applies to the catalog.
std::string check_toolchains(const Host& host, const ProjectRequest& request,
                             std::chrono::seconds limit);

// Builds a library of one line, with the toolchain that takes the least to fetch, and with the pins
// of the request's project. Only that toolchain stays.
std::string check_compile(const Host& host, const ProjectRequest& request);

}  // namespace kbuild
