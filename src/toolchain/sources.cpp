#include "toolchain/sources.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>

#include "support/log_pace.hpp"
#include "support/netrc.hpp"
#include "support/outage.hpp"
#include "toolchain/client_network.hpp"

namespace kbuild {

void verify_download(const fs::path& file, const Package& package) {
  const std::string actual = Digest::of_file(file).hex();
  if (actual != package.hash) {
    throw Error(fmt::format("{} does not have its pinned SHA-256 hash", package.file_name()),
                {.detail = fmt::format("  pinned:   {}\n  received: {}", package.hash, actual),
                 .hint = "nothing of it was kept. Check the pin and your package mirror"});
  }
}

MirrorRequest file_request(const Package& package, const fs::path& file,
                           std::function<void(std::uint64_t)> on_progress) {
  return {.package = package,
          .file = file,
          .check = [file, package] { verify_download(file, package); },
          .on_progress = std::move(on_progress)};
}

std::map<std::string, fs::path> find_downloads(const fs::path& folder, const Packages& packages) {
  std::map<std::string, fs::path> found;
  std::error_code changing;
  for (auto entry = fs::recursive_directory_iterator(folder, changing);
       !changing && entry != fs::recursive_directory_iterator(); entry.increment(changing)) {
    const std::string name = entry->path().filename();
    for (const Package& package : packages) {
      if (package.file_name() == name) {
        found.emplace(name, entry->path());
      } else if (package.file_name().starts_with(name + ".") && name.contains('-')) {
        // The package, unpacked.
        entry.disable_recursion_pending();
      }
    }
  }
  return found;
}

ProcessResult run_client(const Fetch& fetch, const Command& command, const Packages& packages) {
  auto next_look = std::chrono::steady_clock::now();
  std::uint64_t furthest = 0;
  Outage outage;
  const auto look = [&](pid_t /*client*/) {
    if (std::chrono::steady_clock::now() < next_look) {
      return;
    }
    next_look = std::chrono::steady_clock::now() + std::chrono::milliseconds(250);
    std::uint64_t received = 0;
    for (const auto& [name, path] : find_downloads(fetch.downloads, packages)) {
      std::error_code gone;
      const std::uint64_t size = fs::file_size(path, gone);
      received += gone ? 0 : size;
    }
    fetch.on_progress(received);
    if (received > furthest) {
      furthest = received;
      outage = {};
    }
  };
  const auto patience = download_patience(fetch.host.environment);
  const fs::path log = fetch.downloads / pip_log;
  LogPace pace;
  for (;;) {
    fs::remove(log);
    ProcessResult result = run_with_named_logins(command, fetch.host.stop, look);
    const auto fault =
        result.succeeded() ? std::nullopt : passing_fault(result.output, read_file_or_empty(log));
    const auto wait = fault ? outage.next_wait(patience, std::chrono::seconds(1)) : std::nullopt;
    if (!wait) {
      return result;
    }
    if (pace.take_turn()) {
      fetch.host.reporter.notice(
          waiting_notice(fmt::format("fetching {}: {}", fetch.layer.name, *fault), *wait));
    }
    pause_for(*wait, fetch.host.stop);
  }
}

}  // namespace kbuild
