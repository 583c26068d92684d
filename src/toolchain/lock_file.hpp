#pragma once

#include "spec/project.hpp"
#include "toolchain/package.hpp"

namespace kbuild {

inline constexpr std::string_view lock_file = "kbuild.lock";

// Empty if the project has no lock.
Pins read_lock(const Project& project);

// The layers in `used` that the lock lacks or pins differently.
Strings differing_layers(const Pins& locked, const Pins& used);

// Sets these layers' pins and leaves the others. Writes nothing if nothing changes.
void update_lock(const Project& project, const Pins& pins);

}  // namespace kbuild
