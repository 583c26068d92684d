#pragma once

#include <string>
#include <vector>

#include "support/blob.hpp"
#include "support/json.hpp"
#include "toolchain/host.hpp"

namespace kbuild {

// What every subcommand runs with.
struct Context {
  Host host;
  StorePaths paths;
  std::string chosen_runner;  // As the user named it.
  bool json = false;

  // The result on standard output: `value` with --json, else `text`.
  void print(const Json& value, const std::string& text) const;
};

// Where a helper program is found: beside kbuild, and on PATH.
std::vector<fs::path> helper_candidates(const Environment& environment, std::string_view name);

}  // namespace kbuild
