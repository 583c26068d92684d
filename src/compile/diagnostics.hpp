#pragma once

#include <string>

#include "backend/backend.hpp"
#include "spec/project.hpp"

namespace kbuild {

inline constexpr std::string_view host_header_advice =
    "a compile sees only its toolchain and the listed files, never the host's headers; a header "
    "library goes in depends or in kbuild.toml";

// Replaces the sandbox's paths to sources by the user's own.
std::string with_user_paths(std::string_view text, const Project& project);

// The line of the first error that a compiler printed with its place, or nothing.
std::string first_error(const std::string& printed);
// Whether that is in one of the project's files.
bool blames_the_project(const std::string& printed);

// The first line of each, in a form that stays the same when code moves.
Strings warnings_without_numbers(const std::string& printed);

// The command and its whole output, with advice where the cause is plain.
Error action_failure(const Action& action, const ActionResult& result, const Project& project,
                     const BackendRules& rules);

}  // namespace kbuild
