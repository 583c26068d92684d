#pragma once

#include "exec/strategy.hpp"
#include "exec/timeline.hpp"
#include "exec/workers.hpp"
#include "support/free_resources.hpp"
#include "support/reporter.hpp"

namespace kbuild {

struct LoopSetting {
  Strategy& strategy;
  Workers& workers;
  Reporter& reporter;
  Resources limits;
  std::stop_token stop;
};

// Runs the graph on this thread until it is complete or has been stopped. An error that no handler
// takes ends all running actions, and is thrown from here.
Timeline run_graph(Graph& graph, const LoopSetting& setting);

}  // namespace kbuild
