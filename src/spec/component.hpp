#pragma once

#include "spec/spec.hpp"

namespace kbuild {

// Reads src, include and cxx-flags, which every table of sources has.
Component read_sources(const Node& table);

// One [kernel.*] table. In edition 1 a table can stand for two components.
std::vector<Component> read_kernel(const Node& table, int edition);
// One under [torch-extension], which also says which module it is part of, and how that is linked.
Component read_module_part(const Node& table);

std::vector<Entry> read_paths(const Node& table, std::string_view key);
std::vector<Entry> read_flags(const Node& table, std::string_view key);
GpuArchs read_archs(const Node& table, std::string_view key, Backend backend);

// A normal, relative path that does not leave its folder.
std::string read_path(const Node& node);

}  // namespace kbuild
