#pragma once

#include <string>
#include <vector>

#include "spec/framework.hpp"
#include "support/blob.hpp"

namespace kbuild {

struct Scaffold {
  std::string owner;
  std::string name;
  std::string license;
  std::vector<Backend> backends;
};

// A new kernel project that builds and passes its tests.
FileSet generate_scaffold(const Scaffold& scaffold);

}  // namespace kbuild
