#include <fmt/format.h>

#include "platform/machine.hpp"
#include "support/json.hpp"
#include "toolchain/client_network.hpp"
#include "toolchain/sources.hpp"

namespace kbuild {
namespace {

// micromamba passes over the packages of any other platform.
std::string_view conda_platform(const Packages& packages) {
  const auto* found = std::ranges::find_if(machines, [&](const Machine& machine) {
    return std::ranges::any_of(packages, [&](const Package& package) {
      return fs::path(package.file).parent_path() == machine.conda;
    });
  });
  return found == machines.end() ? build_machine.conda : found->conda;
}

// The one input that micromamba installs without solving while it still finds the channel through
// the user's mirrors and credentials. An explicit list would need whole URLs.
std::string environment_lock(const Packages& packages) {
  Json entries = Json::object();
  for (const Package& package : packages) {
    entries[package.file_name()] = {
        {"name", package.name},     {"version", package.version},
        {"build", package.build},   {"subdir", fs::path(package.file).parent_path().string()},
        {"channel", "conda-forge"}, {"hash", {{"sha256", package.hash}}}};
  }
  return to_text({{"lockVersion", "1.0.0"},
                  {"platform", conda_platform(packages)},
                  {"channels", Json::array({"conda-forge"})},
                  {"channelInfo", {{"conda-forge", Json::array()}}},
                  {"packages", entries},
                  {"pipPackages", Json::object()}});
}

void prune(const fs::path& tree, const Recipe& recipe) {
  // These hold times and the mirror's address.
  remove_tree(tree / "conda-meta");
  fs::remove(tree / ".mambarc");  // It names the platform.
  for (const std::string& path : list_files(tree)) {
    if (path.ends_with(".pyc") || !recipe.wants(path)) {
      fs::remove(tree / path);
    }
  }
}

// A private package cache: a shared one would keep what failed its check, and double the disk.
fs::path package_cache(const Fetch& fetch) { return fetch.downloads / "packages"; }

std::map<std::string, fs::path> run_micromamba(const Fetch& fetch, const Packages& packages,
                                               const Strings& options) {
  if (!fetch.host.micromamba) {
    throw Error("micromamba is not installed",
                {.hint = "put micromamba 2.9 or newer on PATH, or use tools/run"});
  }
  const fs::path request = fetch.downloads / "layer-lock.json";
  write_file(request, environment_lock(packages));
  const TempDir scratch = fetch.host.store.scratch();
  Command command{.argv = {*fetch.host.micromamba, "create", "--yes", "--log-level", "error",
                           "--no-pyc", "--skip-run-link-scripts", "--no-allow-softlinks",
                           "--no-always-softlink", "--prefix", fetch.tree, "--relocate-prefix",
                           fetch.layer.recipe.mount_point(), "--file", request},
                  .environment = micromamba_environment(fetch.host, scratch.path())};
  append(command.argv, options);
  command.environment["CONDA_PKGS_DIRS"] = package_cache(fetch);
  command.environment["CONDA_SUBDIR"] = conda_platform(packages);
  const ProcessResult result =
      despite_mirrored_channels(run_client(fetch, command, packages), command, fetch.host.stop);

  auto files = find_downloads(fetch.downloads, packages);
  for (const Package& package : packages) {
    const auto file = files.find(package.file_name());
    if (file != files.end() &&
        (result.succeeded() || fs::file_size(file->second) == package.size)) {
      verify_download(file->second, package);
    }
  }
  if (!result.succeeded() || files.size() != packages.size()) {
    const std::size_t start = result.output.find("Transaction starting");
    throw Error(fmt::format("micromamba could not fetch and verify the layer {}", fetch.layer.name),
                {.detail = result.output.substr(start == std::string::npos ? 0 : start),
                 .hint = "check the network, and the mirrors and credentials in your .condarc"});
  }
  return files;
}

// micromamba asks for no package that lies in its cache.
std::map<std::string, fs::path> create_prefix(const Fetch& fetch, const Packages& packages,
                                              const Strings& options) {
  fs::create_directories(package_cache(fetch));
  std::vector<MirrorRequest> requests;
  std::uint64_t earlier = 0;
  for (const Package& package : packages) {
    requests.push_back(file_request(
        package, package_cache(fetch) / package.file_name(),
        [&fetch, earlier](std::uint64_t bytes) { fetch.on_progress(earlier + bytes); }));
    earlier += package.size;
  }
  std::map<std::string, fs::path> files;
  fetch.mirrors.obtain(requests, [&](const Packages& /*lacking*/) {
    try {
      files = run_micromamba(fetch, packages, options);
    } catch (const Error&) {
      // A second try must meet none of this one's files but those of the mirrors.
      discard_failed_try(fetch.tree, package_cache(fetch));
      throw;
    }
  });
  return files;
}

}  // namespace

void fetch_conda(const Fetch& fetch, const Packages& packages) {
  create_prefix(fetch, packages, {});
  prune(fetch.tree, fetch.layer.recipe);
}

std::map<std::string, fs::path> download_conda(const Fetch& fetch, const Packages& packages) {
  return create_prefix(fetch, packages, {"--download-only"});
}

}  // namespace kbuild
