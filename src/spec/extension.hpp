#pragma once

#include "spec/spec.hpp"

namespace kbuild {

// Reads [torch-extension], once [general] has been read.
void read_extension(const Node& document, int edition, Spec& spec);

// A normal public version, as PEP 440 has them.
bool is_public_version(const std::string& version);

}  // namespace kbuild
