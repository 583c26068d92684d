#include "scale.hpp"

#include <fmt/format.h>

#include "scale/timings.hpp"
#include "support/download.hpp"
#include "support/quantity.hpp"

namespace kbuild {
namespace {

constexpr std::size_t default_cores = 2;
constexpr std::uint64_t default_memory_per_core = 4'000'000'000;

bool is_url(const std::string& location) {
  return location.starts_with("http://") || location.starts_with("https://");
}

}  // namespace

void ScaleArguments::add_timings(CommandLine& command) {
  command.repeated("--timings", "FILE", timings,
                   "Balance shards by these recorded times; may be repeated");
}

void ScaleArguments::add_to(CommandLine& command) {
  command.option("--remote-cache", "URL", remote_cache,
                 "Share compiles through this HTTP cache or folder");
  command.flag("--remote-cache-read-only", read_only, "Take from it, but send nothing");
  add_timings(command);
  command.option("--record-timings", "FILE", timings_out,
                 "Add the times of the compiles that run to this file");
  command.option("--executor", "NAME", executor, "Where compiles run: local (default) or slurm");
  command.ignore_case("--executor");
  command.count("--shards", shards, "Slurm tasks to split the compiles over (default: 16)");
  command.option("--slurm-partition", "NAME", slurm.partition, "The tasks' partition");
  command.option("--slurm-account", "NAME", slurm.account, "The account to charge");
  command.option("--slurm-time", "TIME", slurm.time, "Each task's limit, such as 2:00:00");
  command.count("--slurm-cpus", slurm.cores, "Each task's CPUs (default: 2)");
  command.option("--slurm-memory", "SIZE", slurm_memory,
                 "Each task's memory (default: 4G for each CPU)");
}

void ScaleArguments::validate(const Environment& environment, bool is_shard) const {
  if (const Strings executors{"local", "slurm"}; !contains(executors, executor)) {
    throw UsageError(fmt::format("unknown executor '{}'", executor),
                     {.hint = suggest(executor, executors)});
  }
  if (is_shard && uses_slurm()) {
    throw UsageError("--shard runs one shard here, and --executor slurm runs all of them there",
                     {.hint = "for Slurm, give their number with --shards"});
  }
  if (!uses_slurm() && (shards > 0 || slurm.cores > 0 ||
                        !(slurm.partition + slurm.account + slurm.time + slurm_memory).empty())) {
    throw UsageError("--shards and the --slurm options need --executor slurm",
                     {.hint = "to run one shard here, pass --shard I/N"});
  }
  const bool can_write = !is_read_only(environment) && !cache_location(environment).empty();
  if ((is_shard || uses_slurm()) && !can_write) {
    throw UsageError("shards need a remote cache that they can write their results to",
                     {.hint = "pass --remote-cache with a URL, or a folder that all can reach"});
  }
  static_cast<void>(slurm_resources());
  static_cast<void>(read_timings(timings));
  static_cast<void>(read_timings(fs::exists(timings_out) ? Strings{timings_out} : Strings{}));
}

SlurmResources ScaleArguments::slurm_resources() const {
  SlurmResources resources = slurm;
  resources.cores = slurm.cores > 0 ? slurm.cores : default_cores;
  resources.memory = slurm_memory.empty() ? resources.cores * default_memory_per_core
                                          : parse_size(slurm_memory, "--slurm-memory");
  return resources;
}

std::string ScaleArguments::cache_location(const Environment& environment) const {
  std::string location = remote_cache.empty()
                             ? variable(environment, "KBUILD_REMOTE_CACHE").value_or("")
                             : remote_cache;
  if (location != without_credentials(location)) {
    throw UsageError("the remote cache's URL holds credentials, which other users could see",
                     {.hint = "put them in KBUILD_REMOTE_CACHE_USER and "
                              "KBUILD_REMOTE_CACHE_PASSWORD"});
  }
  if (location.empty() || is_url(location)) {
    return location;
  }
  if (const auto path = match(location, "file://(/.*)")) {
    return path->front();
  }
  if (match(location, "[A-Za-z][A-Za-z0-9+]*://.*|[-A-Za-z0-9.]+:[0-9]+(/.*)?")) {
    throw UsageError(fmt::format("'{}' cannot be a remote cache", location),
                     {.hint = "give a folder, or a URL that starts with http:// or https://"});
  }
  return fs::absolute(location);
}

bool ScaleArguments::is_read_only(const Environment& environment) const {
  constexpr const char* name = "KBUILD_REMOTE_CACHE_READ_ONLY";
  const std::string value = to_lower(variable(environment, name).value_or("0"));
  if (!match(value, "0|1|false|true")) {
    throw UsageError(fmt::format("{} cannot be '{}'", name, value),
                     {.hint = "write 1 or true, or else 0 or false"});
  }
  return read_only || value == "1" || value == "true";
}

std::unique_ptr<RemoteCache> ScaleArguments::open_cache(const Host& host) const {
  const std::string location = cache_location(host.environment);
  if (location.empty()) {
    return nullptr;
  }
  return std::make_unique<RemoteCache>(
      is_url(location) ? http_storage(location, host.environment, host.reporter, host.stop)
                       : folder_storage(location),
      RemoteCache::Options{.read_only = is_read_only(host.environment),
                           .sandboxed = host.runner.is_sandbox()},
      host.reporter);
}

std::vector<Share> ScaleArguments::split(const std::vector<Job>& jobs, std::size_t count) const {
  return split_into_shares(estimate_compiles(jobs, read_timings(timings)), count);
}

}  // namespace kbuild
