#pragma once

#include "spec/project.hpp"

namespace kbuild {

struct BindingDraft {
  std::string path;  // Of the source that has the PYBIND11_MODULE.
  std::string text;  // That source, with TORCH_LIBRARY in its place.
  Strings operators;
  Strings decisions;  // Each is also a TODO in the text.
};

// `path` chooses among several such sources, and may be empty.
BindingDraft draft_binding(const Project& project, const std::string& path);

}  // namespace kbuild
