#pragma once

#include "build.hpp"

namespace kbuild {

struct Compiled {
  BuildResult result;
  RemoteCounts remote;
  Json counts;  // The part of `build --json` about compiles and the caches.
};

// Takes the workspace's jobs as far as their libraries, or as far as `scope` says. Their toolchains
// must have been fetched, and the libraries last as long as the context.
Compiled compile_workspace(const Context& context, const Workspace& workspace,
                           const BuildArguments& arguments, RemoteCache* remote,
                           BuildOptions scope = {});

// Has Slurm run the compiles that the caches lack, and then does the rest here.
Compiled compile_with_slurm(const Context& context, const Workspace& workspace,
                            const BuildArguments& arguments);

// Runs one share of the compiles, "I/N", and leaves their results in the remote cache.
BuildReport build_shard(const Context& context, const BuildArguments& arguments,
                        const std::string& shard);

}  // namespace kbuild
