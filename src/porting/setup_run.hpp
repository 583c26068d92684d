#pragma once

#include "support/json.hpp"
#include "toolchain/host.hpp"
#include "variant/catalog.hpp"

namespace kbuild {

// Where the files that setup.py writes are kept.
inline constexpr std::string_view generated_sources_folder = "kbuild-generated";

struct SetupScript {
  fs::path root;     // The project's, absolute and free of links.
  std::string path;  // From there.
  Environment variables;
  std::size_t seconds = 60;  // For each run.
};

// Something that does not carry over.
struct Gap {
  std::string what;
  std::string remedy;

  bool operator==(const Gap&) const = default;
};
using Gaps = std::vector<Gap>;

struct SetupRun {
  Target row;
  Json record;  // From templates/python/from_setup. The script could have forged any of it.
  FileSet generated;
  Gaps gaps;
  std::optional<Error> failure;
};

// Runs the script in the sandbox, on a copy of the project, as if this row's Torch and toolkit were
// installed. Throws if it hangs.
SetupRun run_setup_script(const Host& host, const SetupScript& script, const Target& row,
                          const Catalog& catalog);

}  // namespace kbuild
