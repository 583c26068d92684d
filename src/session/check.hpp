#pragma once

#include "audit/finding.hpp"
#include "session/request.hpp"

namespace kbuild {

struct CheckRequest {
  ProjectRequest project;  // Or a built tree alone.
  std::string python;
  bool load = false;
};

struct CheckOutcome {
  Findings findings;
  std::vector<fs::path> variants;
  bool has_project = false;
};

CheckOutcome check_project(const Host& host, const CheckRequest& request);

}  // namespace kbuild
