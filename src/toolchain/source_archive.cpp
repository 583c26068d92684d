#include "support/archive.hpp"
#include "support/download.hpp"
#include "toolchain/kept_paths.hpp"
#include "toolchain/sources.hpp"

namespace kbuild {
namespace {

// Gives the checked file.
fs::path obtain_archive(const Fetch& fetch, const Package& package) {
  const bool is_url = package.source == PackageSource::url;
  fs::path file = fetch.downloads / (is_url ? package.name + ".archive" : package.file_name());
  const auto from_origin = [&](const Packages& lacking) {
    if (lacking.empty()) {
      return;
    }
    if (is_url) {
      download_patiently({package.url()}, NamedBy::project, file, fetch.host.environment,
                         fetch.host.reporter, fetch.host.stop, fetch.on_progress);
    } else if (package.source == PackageSource::deb) {
      download_deb(fetch, package, file);
    } else {
      download_wheel(fetch, package);
    }
    verify_download(file, package);
  };
  fetch.mirrors.obtain({file_request(package, file, fetch.on_progress)}, from_origin);
  return file;
}

}  // namespace

void fetch_archive(const Fetch& fetch, const Package& package) {
  fs::path archive = obtain_archive(fetch, package);
  if (package.source == PackageSource::deb) {
    unpack_archive(archive, fetch.downloads, [](const std::string& member) {
      return member.starts_with("data.tar") ? std::optional<std::string>("data") : std::nullopt;
    });
    archive = fetch.downloads / "data";
  }
  KeptPaths kept(fetch.layer.recipe);
  if (fetch.layer.recipe.follows_links) {
    kept.follow(links_in_archive(archive));
  }
  unpack_archive(archive, fetch.tree, [&](const std::string& member) {
    throw_if_stopped(fetch.host.stop);
    return kept.place(member);
  });
  fs::remove(archive);
}

std::size_t mirror_files(const Fetch& fetch, const Packages& packages, const fs::path& folder) {
  std::size_t added = 0;
  const auto keep = [&](const Package& package, const fs::path& download) {
    create_atomically(folder / mirror_path(package), [&](const fs::path& file) {
      fs::copy_file(download, file);
      fs::permissions(file, fs::perms(0644));
    });
    fs::remove(download);
    ++added;
  };
  Packages conda;
  for (const Package& package : packages) {
    throw_if_stopped(fetch.host.stop);
    const fs::path kept = folder / mirror_path(package);
    if (fs::is_regular_file(kept) && Digest::of_file(kept).hex() == package.hash) {
      continue;
    }
    if (package.source == PackageSource::conda) {
      conda.push_back(package);
    } else {
      keep(package, obtain_archive(fetch, package));
    }
  }
  if (!conda.empty()) {
    const auto downloads = download_conda(fetch, conda);
    for (const Package& package : conda) {
      keep(package, downloads.at(package.file_name()));
    }
  }
  return added;
}

}  // namespace kbuild
