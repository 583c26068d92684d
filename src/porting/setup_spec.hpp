#pragma once

#include "porting/setup_run.hpp"

namespace kbuild {

// What the user has said, in place of what setup.py does.
struct SpecChoices {
  std::string name;
  std::string license;
  Strings pythons;
};

struct WrittenSpec {
  std::string name;
  FileSet files;  // build.toml, and the generated files that it needs.
  Gaps gaps;
};

// From one good run for each backend.
WrittenSpec spec_from_runs(const SetupScript& script, const std::vector<SetupRun>& runs,
                           const SpecChoices& choices, const Catalog& catalog);

// Whether the run's sources have NVIDIA's assembly, and no word of ROCm.
bool is_for_cuda_alone(const SetupScript& script, const SetupRun& run);

}  // namespace kbuild
