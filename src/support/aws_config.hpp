#pragma once

#include <string>

#include "support/process.hpp"

namespace kbuild {

// The variables that lead another machine to the same profile in the same file.
Environment aws_config_variables(const Environment& environment);

// A setting that is nested under `s3` in the chosen profile of AWS's config file. Empty if there is
// none.
std::string aws_s3_setting(const Environment& environment, std::string_view name);

}  // namespace kbuild
