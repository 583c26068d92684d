#pragma once

#include "spec/spec.hpp"

namespace kbuild {

// What a listed file is, by its name. Headers and data are `other`.
enum class SourceKind : std::uint8_t { c, cxx, assembly, cuda, hip, other };

SourceKind kind_of(std::string_view path);
bool is_gpu_source(std::string_view path);

bool lists(const Component& component, SourceKind kind);
bool has_gpu_code(const Component& component);

}  // namespace kbuild
