#pragma once

#include "session/planning.hpp"

namespace kbuild {

// Builds for a Python process, which has told the `facts` of its Torch.

Runtime runtime_of(const Json& facts);

// What the variable of Torch's own builder asks for.
GpuArchs listed_archs(const Host& host, Backend backend);

// Narrows the request to the variant that this Torch loads, and to its GPUs.
OpenProject open_for_torch(const Host& host, const Json& facts, BuildRequest& request);

// Likewise for the interpreter of `for_python`, but only Torch's variable narrows the GPUs.
OpenProject open_for_listed_gpus(const Host& host, BuildRequest& request);

// The folder of the one variant that the request selects. Throws if it fails.
fs::path build_one(const Host& host, OpenProject open, const BuildRequest& request);

// Gives what python/kbuild/_importing.py needs. Of the processes that ask for the same sources at
// once, one compiles, and the others then find its results in the cache.
Json build_for_import(const Host& host, OpenProject open, const BuildRequest& request);

}  // namespace kbuild
