#pragma once

#include "porting/setup_spec.hpp"

namespace kbuild {

struct FromSetupRequest {
  fs::path script;
  fs::path folder;    // Empty: that of the script.
  Strings variables;  // NAME=VALUE
  std::size_t seconds = SetupScript{}.seconds;
  std::vector<Backend> backends;  // Empty: each that the script runs for.
  SpecChoices choices;
  bool overwrite = false;
};

struct FromSetupOutcome {
  fs::path folder;
  WrittenSpec spec;
  Strings backends;
  Strings variables;  // Those that the script reads.
};

// Writes the spec of a setup.py's project. After an error, it has written nothing.
FromSetupOutcome init_from_setup(const Host& host, const FromSetupRequest& request);

}  // namespace kbuild
