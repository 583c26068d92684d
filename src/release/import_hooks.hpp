#pragma once

#include <set>

#include "release/wheel.hpp"

namespace kbuild {

// What Python runs first on the way to a file: the outermost package that has an __init__.py, or
// else the module itself. As a path with no ending. Nothing for data outside any package.
std::optional<std::string> import_root_of(const std::string& path, const FileSet& files);
std::set<std::string> import_roots(const FileSet& files);

// Where a line can go before all other code: after the docstring and the imports from __future__.
std::size_t end_of_python_prologue(std::string_view text);
Blob with_first_statement(const Blob& module, std::string_view statement);

// A module that is templates/python/`name`, the data as FACTS, and then `call`.
Blob module_with_facts(const std::string& name, const Json& facts, std::string_view call);
Json match_facts_of(const std::string& variant, const FileSet& files);

// Has each way to the wheel's compiled code check Torch first. That is a line in an __init__.py, or
// a package in front of a module that has none above it. The libraries stay where they are, since
// packages look for them by path.
void add_torch_guards(const BuiltVariant& variant, Wheel& wheel);

}  // namespace kbuild
