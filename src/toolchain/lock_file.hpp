#pragma once

#include "spec/project.hpp"
#include "toolchain/package.hpp"

namespace kbuild {

inline constexpr std::string_view lock_file = "kbuild.lock";

// Nothing if the project has none.
std::optional<Lock> read_lock(const Project& project);

// The layers in `used` that the lock lacks or pins differently.
Strings differing_layers(const Pins& locked, const Pins& used);

// Sets the revision and these layers' pins, and leaves the other layers. Writes nothing if nothing
// changes.
void update_lock(const Project& project, const Lock& changes);

}  // namespace kbuild
