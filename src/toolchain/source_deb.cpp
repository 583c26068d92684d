#include <fmt/format.h>

#include "support/download.hpp"
#include "support/s3.hpp"
#include "support/shallow_json.hpp"
#include "toolchain/sources.hpp"

namespace kbuild {
namespace {

// The mirrors from which a Debian host takes its own release.
Strings apt_mirrors(const Environment& environment) {
  const auto apt = find_on_path(environment, "apt-get");
  if (!apt || !fs::exists("/etc/os-release")) {
    return {};
  }
  const Strings os = split(read_file("/etc/os-release"), "\n");
  if (!contains(os, "ID=debian")) {
    return {};
  }
  const Command query{.argv = {*apt, "indextargets", "--no-release-info", "--format",
                               "$(REPO_URI) $(RELEASE) $(COMPONENT)"},
                      .environment = environment};
  Strings mirrors;
  for (const std::string& line : split(run_process(query, {}).output, "\n")) {
    const auto fields = match(line, "(https?://[^ ]+) ([^ ]+) main");
    if (fields && (contains(os, "VERSION_CODENAME=" + (*fields)[1]) ||
                   contains(Strings{"stable", "testing", "unstable", "sid"}, (*fields)[1]))) {
      append_missing(mirrors, {(*fields)[0]});
    }
  }
  return mirrors;
}

// Mirrors drop a file once it is superseded; this archive keeps it.
std::string snapshot_archive(const Environment& environment) {
  const std::string url =
      variable(environment, "KBUILD_DEBIAN_SNAPSHOT").value_or("https://snapshot.debian.org");
  return url.substr(0, url.find_last_not_of('/') + 1);
}

// Some servers read a plus sign as a space.
std::string in_url(const std::string& text) { return replace_all(text, "+", "%2B"); }

// The archive serves a path only as it stood at the given time, and earlier releases put into locks
// a time at which the file may have been gone. So the catalog's time for the same file comes first.
Strings snapshot_times(const Package& package) {
  Strings times;
  for (const auto& [layer, packages] : builtin_pins()) {
    if (const auto same = std::ranges::find(packages, package.hash, &Package::hash);
        same != packages.end()) {
      append_missing(times, {same->snapshot});
    }
  }
  append_missing(times, {package.snapshot});
  std::erase(times, "");
  return times;
}

void download_from(const Fetch& fetch, const Strings& urls, const fs::path& file) {
  download_patiently(urls, NamedBy::user, file, fetch.host.environment, fetch.host.reporter,
                     fetch.host.stop, fetch.on_progress);
}

// The archive also serves each file by its SHA-1, whatever the time, and tells that for a version.
void download_by_version(const Fetch& fetch, const Package& package, const fs::path& file) {
  const std::string archive = snapshot_archive(fetch.host.environment);
  const std::string question = fmt::format("{}/mr/binary/{}/{}/binfiles", archive,
                                           in_url(package.name), in_url(package.version));
  download_from(fetch, {question}, file);
  try {
    const Json answer = parse_shallow_json({.path = question, .text = read_file(file)});
    for (const Json& entry : answer.at("result")) {
      if (const std::string hash = entry.at("hash");
          entry.at("architecture") == package.build && match(hash, "[0-9a-f]{40}")) {
        download_from(fetch, {fmt::format("{}/file/{}", archive, hash)}, file);
        return;
      }
    }
  } catch (const Json::exception&) {
    throw DownloadError(question + ": the answer is no list of files");
  }
  throw DownloadError(fmt::format("{}: it has no file for {}", question, package.build));
}

std::string places_asked(const DownloadError& error) {
  return error.parts().detail.empty() ? fmt::format("  {}\n", error.what()) : error.parts().detail;
}

}  // namespace

Strings debian_mirrors(const Environment& environment, const Package& package) {
  Strings mirrors = split(variable(environment, "KBUILD_DEBIAN_MIRROR").value_or(""), " ");
  append_missing(mirrors, apt_mirrors(environment));
  for (const std::string& time : snapshot_times(package)) {
    mirrors.push_back(fmt::format("{}/archive/debian/{}", snapshot_archive(environment), time));
  }
  return mirrors;
}

void download_deb(const Fetch& fetch, const Package& package, const fs::path& file) {
  Strings urls = debian_mirrors(fetch.host.environment, package);
  for (std::string& url : urls) {
    // A bucket's key is plain text.
    url += (url.ends_with('/') ? "" : "/") + (is_s3_url(url) ? package.file : in_url(package.file));
  }
  ErrorParts parts;
  const auto delivers = [&](const std::function<void()>& attempt) {
    try {
      attempt();
      return true;
    } catch (const DownloadError& error) {
      parts.detail += places_asked(error);
      parts.hint = parts.hint.empty() ? error.parts().hint : parts.hint;
      return false;
    }
  };
  // A pin without a time is not of Debian's own archive.
  if (!delivers([&] { download_from(fetch, urls, file); }) &&
      (package.snapshot.empty() || !delivers([&] { download_by_version(fetch, package, file); }))) {
    parts.hint += parts.hint.empty() ? "" : "; or ";
    parts.hint += "set KBUILD_DEBIAN_MIRROR to a mirror that has it";
    throw Error(fmt::format("cannot download {}", package.file_name()), parts);
  }
}

}  // namespace kbuild
