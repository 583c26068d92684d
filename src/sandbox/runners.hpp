#pragma once

#include <memory>

#include "sandbox/runner.hpp"
#include "store/store.hpp"
#include "support/names.hpp"
#include "support/reporter.hpp"

namespace kbuild {

enum class RunnerKind : std::uint8_t { automatic, bubblewrap, podman, docker, none };
inline constexpr EnumNames<RunnerKind, 5> runner_name{
    {"auto", "bubblewrap", "podman", "docker", "none"}};

struct RunnerSetting {
  Store& store;
  Reporter& reporter;
  Environment environment;
  fs::path bwrap;  // Empty if it was not found.
};

// Starts nothing. The automatic runner takes the first sandbox that works, and says which.
std::unique_ptr<Runner> make_runner(RunnerKind kind, const RunnerSetting& setting);

// Checks each layer that a container mounts, before the command and after it.
std::unique_ptr<Runner> with_checked_layers(std::unique_ptr<Runner> runner, const Store& store);

std::unique_ptr<Runner> bubblewrap_runner(const RunnerSetting& setting);
std::unique_ptr<Runner> engine_runner(RunnerKind kind, const RunnerSetting& setting);
std::unique_ptr<Runner> direct_runner(const RunnerSetting& setting);

}  // namespace kbuild
