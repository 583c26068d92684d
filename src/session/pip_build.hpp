#pragma once

#include "session/planning.hpp"

namespace kbuild {

// What the PEP 517 back end asks for. Each writes one file into `folder`, and gives its path.

fs::path build_pip_wheel(const Host& host, const OpenProject& open, BuildRequest request,
                         const fs::path& folder);

// The wheel only points at a folder below the project's build/, which has the built files and
// links to the Python sources.
fs::path build_editable_wheel(const Host& host, const OpenProject& open, BuildRequest request,
                              const fs::path& folder);

// The name and the texts of the wheel's .dist-info folder, or null if only a build can tell them.
Json static_dist_info(const fs::path& project_folder);

// It holds the build's inputs and the files that pyproject.toml names, and no others.
fs::path build_sdist(const Host& host, const fs::path& project_folder, const fs::path& folder);

}  // namespace kbuild
