#include "tree/package_facts.hpp"

#include <fmt/format.h>

#include "support/encoding.hpp"
#include "support/resources.hpp"

namespace kbuild {
namespace {

void collect_layers(const std::vector<LayerPtr>& layers, std::map<std::string, LayerPtr>& found) {
  for (const LayerPtr& layer : layers) {
    found.emplace(layer->name, layer);
    collect_layers(layer->uses, found);
  }
}

// The purl standard escapes no colon.
std::string escaped(std::string_view text) {
  return replace_all(percent_encoded(text), "%3A", ":");
}

std::string purl(const std::string& path, const std::string& version,
                 const std::map<std::string, std::string>& qualifiers) {
  Strings pairs;
  for (const auto& [key, value] : qualifiers) {
    if (!value.empty()) {
      pairs.push_back(key + "=" + escaped(value));
    }
  }
  return fmt::format("pkg:{}{}{}{}{}", path, version.empty() ? "" : "@", escaped(version),
                     pairs.empty() ? "" : "?", join(pairs, "&"));
}

std::string repository_purl(const Package& package) {
  const std::string& url = package.file;
  // Databases of advisories know a repository by this form.
  if (const auto parts = match(to_lower(url), R"(https://github\.com/([-a-z0-9]+/[-_.a-z0-9]+))")) {
    const std::string& path = parts->front();
    return purl("github/" + (path.ends_with(".git") ? path.substr(0, path.size() - 4) : path),
                package.hash, {});
  }
  return purl("generic/" + escaped(package.name), package.version,
              {{"vcs_url", fmt::format("git+{}@{}", url, package.hash)}});
}

}  // namespace

bool PlacedPackage::is_named_by(const std::string& glob) const {
  return glob_matches(glob, layer->recipe.mount + "/" + package->name);
}

std::map<std::string, LayerPtr> all_layers(const Toolchain& toolchain) {
  std::map<std::string, LayerPtr> layers;
  collect_layers(toolchain.needed_layers(), layers);
  return layers;
}

std::vector<PlacedPackage> packages_of(const Toolchain& toolchain) {
  std::vector<PlacedPackage> packages;
  for (const auto& [name, layer] : all_layers(toolchain)) {
    for (const Package& package : layer->packages) {
      packages.push_back({.layer = layer.get(), .package = &package});
    }
  }
  return packages;
}

const Json& declared_license(const Package& package) {
  static const Json licenses = Json::parse(resource("catalog/licenses.json"));
  static const Json unknown;
  const auto versions = licenses.find(source_name(package.source) + "/" + package.name);
  return versions != licenses.end() && versions->contains(package.version)
             ? versions->at(package.version)
             : unknown;
}

std::string purl_of(const Package& package) {
  const std::string name = escaped(package.name);
  switch (package.source) {
    case PackageSource::conda:
      return purl("conda/" + name, package.version,
                  {{"build", package.build},
                   {"channel", "conda-forge"},
                   {"subdir", fs::path(package.file).parent_path()},
                   {"type", package.file.ends_with(".conda") ? "conda" : "tar.bz2"}});
    case PackageSource::wheel:
      return purl("pypi/" + escaped(replace_all(to_lower(package.name), "_", "-")), package.version,
                  {{"file_name", package.file}});
    case PackageSource::deb:
      return purl("deb/debian/" + name, package.version, {{"arch", package.build}});
    case PackageSource::git:
      return repository_purl(package);
    case PackageSource::url:
      break;
  }
  return purl("generic/" + name, package.version,
              {{"checksum", "sha256:" + package.hash}, {"download_url", package.file}});
}

}  // namespace kbuild
