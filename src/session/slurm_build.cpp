#include <algorithm>

#include "scale/shards.hpp"
#include "session/compiling.hpp"

namespace kbuild {
namespace {

// The same build, of the copy of the project that a node starts in.
BuildRequest for_a_node(BuildRequest request, const PlannedBuild& planned, std::size_t shards) {
  const SlurmResources& resources = request.slurm->resources;
  request.limits = {.cores = resources.cores, .memory = resources.memory};
  request.shard = ShardRequest{.count = shards};
  request.slurm.reset();
  request.trace_file.clear();
  request.timings_file.clear();
  request.explain = false;
  request.project.folder = ".";
  request.project.offline = true;
  // A node need not have that interpreter.
  if (!std::exchange(request.project.for_python, "").empty()) {
    request.project.selection.patterns = {planned.jobs.at(0).variant.target.name()};
  }
  return request;
}

ShardsResult run_missing(const Host& host, const PlannedBuild& planned, const BuildRequest& request,
                         const CompileNames& missing) {
  const std::size_t count = std::min(request.slurm->shards, highest_array_index(host));
  ShardedBuild build{
      .project = planned.project,
      .lock = format_lock(planned.used_lock()),
      .request = serialize(for_a_node(request, planned, count)),
      .variables = storage_variables(request.remote_cache.value().location, host.environment),
      .runner = request.slurm->runner,
      .resources = request.slurm->resources,
      .keep_going = request.keep_going};
  const std::vector<Shard> shards =
      split_into_shards(estimate_compiles(planned.jobs, request.timings), count);
  for (std::size_t i = 0; i < shards.size(); ++i) {
    if (std::ranges::any_of(shards[i].compiles,
                            [&](const CompileName& name) { return missing.contains(name); })) {
      build.shards.insert(i + 1);
    }
  }
  return run_shards_on_slurm(host, build);
}

}  // namespace

Compiled compile_with_slurm(const Host& host, const PlannedBuild& planned,
                            const BuildRequest& request) {
  // This also sends what only the local cache has, so that no shard compiles it again.
  const Compiled found = compile_here(host, planned, request, {.look_only = true});
  if (!request.keep_going && std::ranges::any_of(found.jobs, [](const JobResult& job) {
        return job.failure.has_value();
      })) {
    throw Error("the project cannot be configured, so nothing was submitted");
  }
  ShardsResult shards;
  if (!found.missing.empty()) {
    const RemoteCounts& remote = found.remote.value();
    if (remote.failed_uploads > 0 && remote.uploads == 0) {
      throw Error("the remote cache does not work, so shards could not deliver their results",
                  {.hint = "mend it, or build here without --executor slurm"});
    }
    shards = run_missing(host, planned, request, found.missing);
  }
  // The shards' times come with their results.
  Compiled compiled = compile_here(host, planned, request);
  compiled.slurm = shards;
  return compiled;
}

}  // namespace kbuild
