#pragma once

#include "compile/command_plan.hpp"
#include "support/json.hpp"

namespace kbuild {

// The actions that a variant has once.

// The one that runs CMake.
Action configure_action(const CMakeProject& cmake, const Toolchain& toolchain);

// It writes only the files that it converts.
Action hipify_action(const CMakeProject& cmake, const CommandPlan& plan);

Action link_action(const std::string& name, const Strings& argv, const CMakeProject& cmake,
                   const FileSet& objects, std::string_view output);
// A long list would not fit the kernel's limit on arguments.
Action with_objects_in_a_file(Action link);

// The script that adds vendor libraries takes longer to start than most links take. Where the
// link alone leaves no call to one open, its result is the script's.
std::optional<Action> without_vendor_script(Action link);
bool may_call_vendor_library(const Blob& library, Backend backend);

// The project's cmake folder, in which hipify.json holds only what one action needs.
InputFolderPtr scripts_for(const CMakeProject& cmake, const Json& hipify_plan = {});

}  // namespace kbuild
