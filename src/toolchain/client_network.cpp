#include "toolchain/client_network.hpp"

#include <ifaddrs.h>
#include <net/if.h>

#include <memory>

#include "support/certificates.hpp"
#include "support/home_folder.hpp"

namespace kbuild {
namespace {

// micromamba words a missing route as it does a server that is down.
bool has_network() {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) {
    return true;
  }
  const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> owned(first, freeifaddrs);
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    if ((entry->ifa_flags & (IFF_RUNNING | IFF_LOOPBACK)) == IFF_RUNNING) {
      return true;
    }
  }
  return false;
}

std::optional<std::string> fault_in(const std::string& line) {
  if (const auto status = match(line,
                                ".*(status:? |too many |HTTP error |: )(408|429|50[0234])"
                                "( \\[| error responses| while| Client Error| Server Error).*")) {
    return "status " + (*status)[1];
  }
  // The numbers are libcurl's, for the faults that may_pass names, except an unknown host.
  if (match(line, R"(.*(Download error \((7|16|18|28|35|52|55|56|92)\)|Connection (refused|reset)|)"
                  "timed out|connection was closed|RemoteDisconnected|incomplete-download).*") &&
      has_network()) {
    return "the connection failed";
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> passing_fault(const std::string& output, const std::string& pip_log) {
  Strings lines = split(output, "\n");
  std::erase_if(lines, [](const std::string& line) { return line.starts_with("WARNING"); });
  // pip takes an index that is down for one that lacks the package.
  for (const std::string& line :
       split(output.contains("No matching distribution") ? pip_log : "", "\n")) {
    if (line.contains("Could not fetch URL")) {
      lines.push_back(line);
    }
  }
  for (const std::string& line : lines) {
    if (auto fault = fault_in(line)) {
      return fault;
    }
  }
  return std::nullopt;
}

Environment micromamba_environment(const Host& host, const fs::path& scratch) {
  Environment environment = host.environment;
  // micromamba lists each prefix in ~/.conda/environments.txt for good, and fails if it cannot.
  const fs::path home = home_folder(environment);
  link_all_but(".conda", home, scratch / "home");
  link_all_but("environments.txt", home / ".conda", scratch / "home/.conda");
  environment["HOME"] = scratch / "home";
  environment["TMPDIR"] = environment["XDG_CACHE_HOME"] = scratch;
  const Command query{.argv = {host.micromamba.value(), "config", "list", "ssl_verify"},
                      .environment = environment};
  if (!run_process(query, host.stop).output.contains("<system>")) {
    return environment;
  }
  // A variable may name only a company's own. Each package is pinned, so more trust costs nothing.
  std::string trusted;
  for (const auto& bundle :
       {certificate_bundle(environment), certificate_bundle(environment, "REQUESTS_CA_BUNDLE"),
        certificate_bundle({})}) {
    trusted += bundle ? read_file_or_empty(*bundle) + '\n' : "";
  }
  if (!trim(trusted).empty()) {
    environment["MAMBA_SSL_VERIFY"] = scratch / "trusted.pem";
    write_file(scratch / "trusted.pem", trusted);
  }
  return environment;
}

void discard_failed_try(const fs::path& prefix, const fs::path& cache) {
  remove_tree(prefix);
  for (const fs::path& entry : folder_entries(cache)) {
    if (fs::is_directory(entry)) {
      remove_tree(entry);
    }
  }
}

ProcessResult despite_mirrored_channels(ProcessResult result, Command command,
                                        const std::stop_token& stop) {
  if (result.succeeded() || !result.output.contains("Cannot find a valid extracted directory")) {
    return result;
  }
  // It takes an archive at the top of its cache for one of any channel.
  const fs::path cache = command.environment.at("CONDA_PKGS_DIRS");
  for (const std::string& path : list_files(cache)) {
    if (match(path, R"([^/]+/.*/(noarch|linux-[^/]+)/[^/]+\.(conda|tar\.bz2))")) {
      fs::rename(cache / path, cache / fs::path(path).filename());
    }
  }
  discard_failed_try(*std::next(std::ranges::find(command.argv, "--prefix")), cache);
  std::erase_if(command.environment, [](const auto& setting) {
    return contains(Strings{"CONDARC", "MAMBARC"}, setting.first) ||
           setting.first.ends_with("_MIRRORED_CHANNELS");
  });
  append(command.argv, {"--no-rc", "--offline"});
  return run_process(command, stop);
}

}  // namespace kbuild
