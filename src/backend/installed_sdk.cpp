#include "backend/installed_sdk.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "backend/backend.hpp"
#include "toolchain/layer.hpp"
#include "variant/runtime.hpp"

namespace kbuild {
namespace {

// The first group of the first line that matches.
std::optional<std::string> find_line(const fs::path& file, std::string_view word,
                                     const char* pattern) {
  for (const std::string& line : split(read_file(file), "\r\n")) {
    if (const auto groups = line.contains(word) ? match(line, pattern) : std::nullopt) {
      return groups->front();
    }
  }
  return std::nullopt;
}

InstalledSdk read_torch(const fs::path& root) {
  const auto field = [&](const std::string& name) {
    const std::string value = fmt::format(R"({} *[:=][^'"]*['"]([^'"]*).*)", name);
    return series_of(find_line(root / "version.py", name, value.c_str()).value_or(""));
  };
  InstalledSdk sdk{.root = root, .facts = {.torch = field("__version__")}};
  if (!sdk.facts.torch) {
    throw Error(fmt::format("{} holds no version", (root / "version.py").string()));
  }
  for (const DeviceTraits& device : all_devices()) {
    for (const std::string& name : device.torch_version_fields) {
      if (const auto version = field(name); version && sdk.facts.backend == Backend::cpu) {
        sdk.facts.backend = device.backend;
        sdk.facts.sdk = *version;
      }
    }
  }
  add_parts(sdk, root, "", builtin_recipe("torch").keep);
  return sdk;
}

std::optional<InstalledSdk> read_sdk(const fs::path& root) {
  if (fs::exists(root / "version.py") && fs::exists(root / "include/ATen")) {
    return read_torch(root);
  }
  for (const DeviceTraits& device : all_devices() | std::views::reverse) {
    if (auto sdk = rules_for(device.backend).read_installed_sdk(root)) {
      return sdk;
    }
  }
  return std::nullopt;
}

}  // namespace

fs::path require_any(const fs::path& root, const Strings& patterns) {
  for (const std::string& pattern : patterns) {
    if (const auto found = expand_glob(root, pattern); !found.empty()) {
      return found.front();
    }
  }
  throw Error(fmt::format("{} lacks {}", root.string(), join(patterns, " or ")),
              {.hint = "install the SDK's compiler and development files too"});
}

void add_parts(InstalledSdk& sdk, const fs::path& from, const fs::path& to,
               const Strings& patterns) {
  for (const std::string& pattern : patterns) {
    for (const fs::path& path : expand_glob(from, pattern)) {
      sdk.parts.emplace((to / path.lexically_relative(from)).string(), path);
    }
  }
}

std::uint64_t defined_number(const fs::path& header, const std::string& macro) {
  const std::string pattern = fmt::format("#define[ \t]+{}[ \t]+([0-9]+).*", macro);
  const auto number = parse_unsigned(find_line(header, macro, pattern.c_str()).value_or(""));
  if (!number) {
    throw Error(fmt::format("{} does not define {}", header.string(), macro));
  }
  return *number;
}

InstalledSdk find_installed_sdk(const fs::path& path) {
  if (auto sdk = read_sdk(path)) {
    return std::move(*sdk);
  }
  // Within a group, the first folder that exists hides the others.
  const std::vector<Strings> groups{
      {"core", "core-*"}, {"_rocm_sdk_devel", "_rocm_sdk_core"}, {"nvidia/cu[0-9]*"}, {"torch"}};
  std::vector<InstalledSdk> found;
  Strings roots;
  for (const Strings& group : groups) {
    const std::size_t before = found.size();
    for (auto name = group.begin(); name != group.end() && found.size() == before; ++name) {
      std::vector<fs::path> folders = expand_glob(path, *name);
      append(folders, expand_glob(path, "lib/python*/site-packages/" + *name));
      for (const fs::path& folder : folders) {
        if (auto sdk = read_sdk(folder)) {
          found.push_back(std::move(*sdk));
          roots.push_back(folder);
        }
      }
    }
  }
  if (found.size() > 1) {
    throw Error(fmt::format("{} holds several SDKs", path.string()),
                {.hint = "import each on its own: " + join(roots, ", ")});
  }
  if (found.empty()) {
    throw Error(
        fmt::format("{} holds no CUDA toolkit, ROCm or Torch", path.string()),
        {.hint = "name the folder with bin/nvcc, with include/hip, or Torch's package folder"});
  }
  return std::move(found.front());
}

}  // namespace kbuild
