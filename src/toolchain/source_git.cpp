#include "support/git_fetch.hpp"
#include "toolchain/sources.hpp"

namespace kbuild {

void fetch_git(const Fetch& fetch, const Package& package) {
  export_commit({.url = package.file,
                 .commit = package.hash,
                 .scratch = fetch.downloads / (package.name + ".git"),
                 .environment = fetch.host.environment,
                 .stop = fetch.host.stop,
                 .on_progress = fetch.on_progress},
                fetch.tree,
                [&](const std::string& path) { return fetch.layer.recipe.place(path); });
}

}  // namespace kbuild
