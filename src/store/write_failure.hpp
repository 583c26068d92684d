#pragma once

#include "store/store.hpp"
#include "support/error.hpp"

namespace kbuild {

// Where the system refused a write in the cache or the store, says which and what to do. Any other
// error comes back as it is.
Error with_storage_advice(const Error& error, const StorePaths& paths);

}  // namespace kbuild
