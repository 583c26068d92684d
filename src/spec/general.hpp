#pragma once

#include "spec/spec.hpp"

namespace kbuild {

// Fills in what [general] says.
void read_general(const Node& general, int edition, Spec& spec);

// Rejects `key` in `table` if the spec's edition predates it.
void require_edition(const Node& table, std::string_view key, int edition, int needed);

VersionRange read_range(const Node& table, std::string_view min_key, std::string_view max_key);

}  // namespace kbuild
