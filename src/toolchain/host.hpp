#pragma once

#include <optional>
#include <stop_token>

#include "sandbox/runner.hpp"
#include "store/action_cache.hpp"
#include "store/store.hpp"
#include "support/reporter.hpp"

namespace kbuild {

// What the stages with side effects are handed, in place of globals. None of it reaches an output.
struct Host {
  Store& store;
  ActionCache& cache;
  Runner& runner;
  Reporter& reporter;
  std::stop_token stop;
  Environment environment;  // For the package clients alone.
  std::optional<fs::path> micromamba;
};

}  // namespace kbuild
