#pragma once

// Without Landlock, the translation is all that confines a process. So no code may run that could
// go around it. Each check says why it refuses, and passes where there is Landlock.

#include "loader/paths.hpp"

namespace kbuild::guest {

// For a program or a library.
long require_pinned(const Place& place);

// For a file that is opened as `name`. kbuild's Python and CMake take modules from the layers.
long require_pinned_if_module(std::string_view name, const Place& place);

// A link that appears between a path's translation and its use would lead to the host's files.
bool may_make_links();

// Whether `program` belongs to the layer with the shell, CMake and Python.
bool is_base_program(std::string_view program);

}  // namespace kbuild::guest
