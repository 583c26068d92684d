#include "porting/setup_run.hpp"

#include <fmt/format.h>

#include <chrono>
#include <set>

#include "support/limits.hpp"
#include "support/resources.hpp"
#include "toolchain/toolchain.hpp"
#include "toolchain/vendors.hpp"

namespace kbuild {
namespace {

// For copying the project, and for a script that defeats Python's own alarm.
constexpr std::chrono::seconds spare_time{60};

FileSet recorder_for(const SetupScript& script, const Target& row, const Catalog& catalog) {
  Strings vendors;
  for (const DeviceTraits& device : all_devices()) {
    for (const VendorLibrary& vendor : vendor_libraries(device.backend)) {
      vendors.push_back(fs::path(vendor.file).stem().string().substr(3));
    }
  }
  std::set<Version> pythons;
  Json request{{"script", script.path},
               {"variables", script.variables},
               {"seconds", script.seconds},
               {"generated", generated_sources_folder},
               {"backend", backend_name(row.compute.backend)},
               {"torch", row.release.version.text()},
               {"toolkit", row.compute.version.text()},
               {"vendors", vendors}};
  for (const Release& release : catalog.releases) {
    if (release.framework == Framework::torch) {
      request["releases"].push_back(release.version.text());
      pythons.insert(release.pythons.begin(), release.pythons.end());
    }
  }
  for (const Version& python : pythons) {
    request["pythons"].push_back(python.text());
  }
  FileSet files{{"request.json", Blob(to_text(request))}};
  for (const auto& [path, bytes] : all_resources()) {
    if (path.starts_with("templates/python/from_setup/")) {
      files.emplace(fs::path(path).filename(), Blob(std::string(bytes)));
    }
  }
  return files;
}

// Nothing if it had to be killed.
std::optional<ProcessResult> run_with_deadline(const Host& host, const Container& container,
                                               std::chrono::seconds limit) {
  std::stop_source stop;
  const std::stop_callback forward(host.stop, [&] { stop.request_stop(); });
  const auto deadline = std::chrono::steady_clock::now() + limit;
  try {
    return host.runner.run(container, stop.get_token(), [&](pid_t) {
      if (std::chrono::steady_clock::now() > deadline) {
        stop.request_stop();
      }
    });
  } catch (const Interrupted&) {
    throw_if_stopped(host.stop);
    return std::nullopt;
  }
}

// The script could leave a link to any file of the host's.
FileSet read_plain_files(const fs::path& folder) {
  FileSet files;
  std::uint64_t bytes = 0;
  for (const std::string& path : list_files(folder)) {
    if (!fs::is_regular_file(fs::symlink_status(folder / path))) {
      continue;
    }
    bytes += fs::file_size(folder / path);
    if (files.size() >= max_project_files || bytes > max_project_bytes) {
      throw Error(fmt::format("setup.py writes over {} files or {}", max_project_files,
                              format_bytes(max_project_bytes)),
                  {.hint = "set what makes it skip that with --env"});
    }
    files.emplace(path, Blob(read_file(folder / path)).as_executable(is_executable(folder / path)));
  }
  return files;
}

std::string last_lines(const std::string& output) {
  constexpr std::size_t most = 30;
  Strings lines = split(replace_all(output, "/work/project/", ""), "\n");
  lines.erase(lines.begin(),
              lines.end() - static_cast<std::ptrdiff_t>(std::min(most, lines.size())));
  return join(lines, "\n");
}

Error failure_of(const SetupScript& script, const SetupRun& run, const std::string& output) {
  const Json& record = run.record;
  const std::string detail = last_lines(output);
  if (record.value("used_network", false)) {
    return Error(script.path + " needs the network, which the sandbox does not have",
                 {.detail = detail,
                  .hint = "put what it downloads into the project, and set what makes it skip the "
                          "download with --env"});
  }
  const Json missing = record.value("missing", Json());
  std::string hint =
      "it runs against a stand-in for Torch, with no compiler; set its switches with --env "
      "NAME=VALUE, or write the spec by hand";
  if (missing.is_string()) {
    hint = fmt::format(
        "the sandbox has setuptools and stand-ins for Torch, but no '{}'; run this on "
        "a copy of setup.py that does without it",
        missing.get<std::string>());
  }
  if (!run.gaps.empty() && run.gaps.front().what.starts_with("the submodule")) {
    hint = fmt::format("{}, so {}; if that is not the cause: {}", run.gaps.front().what,
                       run.gaps.front().remedy, hint);
  }
  const std::string reason = record.value("failure", "it ended Python");
  return Error(
      fmt::format("{} fails for {}: {}", script.path, backend_name(run.row.compute.backend),
                  replace_all(reason, "/work/project/", "")),
      {.detail = detail, .hint = hint});
}

}  // namespace

SetupRun run_setup_script(const Host& host, const SetupScript& script, const Target& row,
                          const Catalog& catalog) {
  const TempDir scratch = host.store.scratch();
  Container container =
      Toolchain{.layers = {LayerResolver().resolve("base")}}.container(host.store);
  write_files(recorder_for(script, row, catalog), scratch.path() / "kbuild");
  container.mounts.push_back({.host = scratch.path() / "kbuild", .inside = "/kbuild"});
  container.mounts.push_back({.host = script.root, .inside = "/source"});
  for (const std::string name : {"out", "tmp", "work"}) {
    fs::create_directory(scratch.path() / name);
    container.mounts.push_back(
        {.host = scratch.path() / name, .inside = "/" + name, .writable = true});
  }
  container.argv = {"python", "-B", "-u", "-X", "utf8", "/kbuild/run_setup.py"};

  const auto result =
      run_with_deadline(host, container, std::chrono::seconds(script.seconds) + spare_time);
  const FileSet files = read_plain_files(scratch.path() / "out");
  const bool has_record = files.contains("record.json");
  if (!result || (!has_record && result->output.contains("Timeout ("))) {
    throw Error(
        fmt::format("{} has not ended after {} s", script.path, script.seconds),
        {.detail = result ? last_lines(result->output.substr(
                                0, result->output.find("  File \"<frozen runpy>")))
                          : "",
         .hint =
             "it may be waiting for input or the network; if it is only slow, raise --timeout"});
  }
  SetupRun run{.row = row,
               .record = has_record ? Json::parse(files.at("record.json").read()) : Json::object(),
               .generated = files_under(files, "generated")};
  for (const Json& gap : run.record.value("gaps", Json::array())) {
    run.gaps.push_back({.what = gap.at("what"), .remedy = gap.at("remedy")});
  }
  if (!run.record.contains("modules")) {
    run.failure = failure_of(script, run, result->output);
  } else if (run.record.at("used_network")) {
    run.gaps.push_back({.what = "setup.py tried the network, and went on without it",
                        .remedy = "put what it would download into the project"});
  }
  return run;
}

}  // namespace kbuild
