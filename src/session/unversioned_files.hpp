#pragma once

#include "spec/project.hpp"
#include "toolchain/host.hpp"

namespace kbuild {

// Those of the project's `paths` that git does not have. None unless git has the spec, and so none
// for an sdist that is unpacked in some work tree.
Strings unversioned_among(const Host& host, const Project& project, Strings paths);

}  // namespace kbuild
