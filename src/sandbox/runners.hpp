#pragma once

#include <memory>

#include "sandbox/runner.hpp"
#include "store/store.hpp"
#include "support/names.hpp"
#include "support/reporter.hpp"

namespace kbuild {

enum class RunnerKind : std::uint8_t { automatic, bubblewrap, seccomp, podman, docker, none };
inline constexpr EnumNames<RunnerKind, 6> runner_name{
    {"auto", "bubblewrap", "seccomp", "podman", "docker", "none"}};

struct RunnerSetting {
  Store& store;
  Reporter& reporter;
  Environment environment;
  // Each is empty if it was not found.
  fs::path bwrap;
  fs::path supervisor;
  fs::path bundled_supervisor;  // It runs inside a sandbox, where a script that wraps it could not.
};

// Starts nothing. The automatic runner takes the first sandbox that works, and says which.
std::unique_ptr<Runner> make_runner(RunnerKind kind, const RunnerSetting& setting);

// Checks each layer that a container mounts, before the command and after it.
std::unique_ptr<Runner> with_checked_layers(std::unique_ptr<Runner> runner, const Store& store);

// The version of the Landlock that this kernel offers, or zero.
std::uint64_t landlock_version(const RunnerSetting& setting);

std::unique_ptr<Runner> bubblewrap_runner(const RunnerSetting& setting);
std::unique_ptr<Runner> engine_runner(RunnerKind kind, const RunnerSetting& setting);
// Both `seccomp` and `none`.
std::unique_ptr<Runner> translating_runner(RunnerKind kind, const RunnerSetting& setting);

}  // namespace kbuild
