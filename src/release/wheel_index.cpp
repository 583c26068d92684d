#include "release/wheel_index.hpp"

#include <fmt/format.h>

#include <set>

#include "generate/render.hpp"
#include "support/encoding.hpp"
#include "variant/catalog.hpp"

namespace kbuild {
namespace {

using Kind = VariantName::Kind;

// A build of Torch that users may have.
struct TorchBuild {
  Version release;
  Backend backend = Backend::cpu;
  Version toolkit{0, 0};

  auto operator<=>(const TorchBuild&) const = default;

  // As PyTorch's own indexes and versions have it.
  std::string flavour() const {
    return backend == Backend::cpu ? "cpu" : device_of(backend)->torch_index(toolkit);
  }
};

std::set<TorchBuild> known_builds(const std::vector<WrittenWheel>& wheels, const Catalog& catalog) {
  std::set<TorchBuild> builds;
  for (const Target& row : catalog.targets) {
    if (row.release.framework == Framework::torch) {
      builds.emplace(row.release.version, row.compute.backend, row.compute.version);
    }
  }
  for (const WrittenWheel& wheel : wheels) {
    const auto backend = backend_name.parse(wheel.variant.backend);
    if (wheel.variant.kind == Kind::torch && backend && is_compiled_backend(*backend)) {
      builds.emplace(*wheel.variant.version, *backend,
                     wheel.variant.toolkit.value_or(Version(0, 0)));
    }
  }
  return builds;
}

bool suits(const VariantName& variant, const TorchBuild& torch, const std::string& backend) {
  return (variant.backend.empty() || variant.backend == backend) &&
         (variant.kind != Kind::torch || variant.version == torch.release) &&
         (variant.kind != Kind::stable_abi || variant.version <= torch.release) &&
         (!variant.toolkit ||
          (variant.toolkit->major() == torch.toolkit.major() && variant.toolkit <= torch.toolkit));
}

// The CPU's wheels serve a Torch whose backend has none at all for that platform, if the platform
// has such a Torch.
Backend serving_backend(Backend backend, const std::string& platform,
                        const std::vector<WrittenWheel>& wheels, const Catalog& catalog) {
  const auto is_there = [&](std::string_view other) {
    return platform.empty() || other.empty() || other == platform;
  };
  const bool has_wheels = std::ranges::any_of(wheels, [&](const WrittenWheel& wheel) {
    return wheel.variant.backend == backend_name(backend) && is_there(wheel.variant.platform);
  });
  const bool has_torch = std::ranges::any_of(catalog.targets, [&](const Target& row) {
    return row.compute.backend == backend && is_there(row.machine->name);
  });
  return has_torch && !has_wheels ? Backend::cpu : backend;
}

// In the client's order.
std::vector<const WrittenWheel*> wheels_for(const TorchBuild& torch,
                                            const std::vector<WrittenWheel>& wheels,
                                            const Catalog& catalog) {
  const auto rank = [](const WrittenWheel* wheel) {
    const VariantName& name = wheel->variant;
    return std::tuple(-static_cast<int>(name.kind), name.version, name.backend, name.toolkit);
  };
  std::map<std::string, const WrittenWheel*> best;
  for (const WrittenWheel& wheel : wheels) {
    const VariantName& name = wheel.variant;
    const Backend backend = serving_backend(torch.backend, name.platform, wheels, catalog);
    if (suits(name, torch, backend_name(backend))) {
      const std::string tag = (name.is_extension ? name.python.text() : "") + name.platform;
      const WrittenWheel*& chosen = best.try_emplace(tag, &wheel).first->second;
      chosen = rank(&wheel) > rank(chosen) ? &wheel : chosen;
    }
  }
  std::vector<const WrittenWheel*> chosen;
  std::ranges::transform(best, std::back_inserter(chosen),
                         [](const auto& entry) { return entry.second; });
  // A Python-only wheel has no platform, and its version may be the higher one.
  if (best.size() > 1 && best.contains("")) {
    std::erase(chosen, best.at(""));
  }
  return chosen;
}

Blob links_page(const std::string& title, const Json& links) {
  return Blob(render("index/links.html.in", {{"title", title}, {"links", links}}));
}

}  // namespace

WheelIndexes index_wheels(const std::string& project, const std::vector<WrittenWheel>& wheels,
                          const std::string& url) {
  WheelIndexes indexes{.entries = Json::array()};
  const std::string name = join(split(project, "-"), "-");
  const std::string base = url.empty() ? "URL" : url.substr(0, url.find_last_not_of('/') + 1);
  Json rows = Json::array();
  const Catalog catalog = builtin_catalog();
  for (const TorchBuild& torch : known_builds(wheels, catalog)) {
    Json links = Json::array();
    Strings files;
    Strings versions;
    for (const WrittenWheel* wheel : wheels_for(torch, wheels, catalog)) {
      links.push_back({{"href", fmt::format("../../../wheels/{}#sha256={}",
                                            percent_encoded(wheel->file), wheel->sha256)},
                       {"text", wheel->file},
                       {"requires_python", wheel->requires_python}});
      files.push_back(wheel->file);
      append_missing(versions, {wheel->version});
    }
    if (files.empty()) {
      continue;
    }
    const std::string folder =
        fmt::format("index/torch{}-{}", torch.release.text(), torch.flavour());
    const std::string page = fmt::format("{}/{}/index.html", folder, name);
    indexes.pages.emplace(page, links_page(name, links));
    indexes.pages.emplace(
        folder + "/index.html",
        links_page(folder,
                   Json::array({{{"href", name + "/"}, {"text", name}, {"requires_python", ""}}})));
    // No version with '+' can come from PyPI, whoever has the name there.
    const std::string& version = versions.front();
    const std::string requirement =
        name + "==" + (versions.size() == 1 ? version : version.substr(0, version.find('+')));
    indexes.entries.push_back({{"torch", torch.release.text()},
                               {"flavour", torch.flavour()},
                               {"path", folder},
                               {"requirement", requirement},
                               {"wheels", files}});
    rows.insert(rows.begin(), indexes.entries.back());
    // Given an index, uv would also ask it for Torch, and stop at the 403 with which a bucket
    // answers for a missing path. Nor does a bucket serve a folder's index.html unasked.
    rows.front()["command"] = quote_command(
        {"pip", "install", requirement, "--find-links", fmt::format("{}/{}", base, page)});
  }
  indexes.pages.emplace("index/index.html",
                        Blob(render("index/install.html.in",
                                    {{"name", name}, {"rows", rows}, {"has_url", !url.empty()}})));
  return indexes;
}

}  // namespace kbuild
