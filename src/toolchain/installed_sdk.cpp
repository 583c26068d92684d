#include "toolchain/installed_sdk.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "toolchain/layer.hpp"
#include "variant/runtime.hpp"

namespace kbuild {
namespace {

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

std::uint64_t defined_number(const fs::path& header, const std::string& macro) {
  const std::string pattern = fmt::format("#define[ \t]+{}[ \t]+([0-9]+).*", macro);
  const auto number = parse_unsigned(find_line(header, macro, pattern.c_str()).value_or(""));
  if (!number) {
    throw Error(fmt::format("{} does not define {}", header.string(), macro));
  }
  return *number;
}

InstalledSdk read_cuda(const fs::path& root) {
  const fs::path include = require_any(root, {"targets/x86_64-linux/include/cuda_runtime_api.h",
                                              "include/cuda_runtime_api.h"})
                               .parent_path();
  const fs::path runtime =
      require_any(include.parent_path(), {"lib/libcudart.so*", "lib64/libcudart.so*"});
  const std::uint64_t version = defined_number(include / "cuda_runtime_api.h", "CUDART_VERSION");
  InstalledSdk sdk{
      .root = root,
      .facts = {.backend = Backend::cuda, .sdk = Version(version / 1000, version % 1000 / 10)},
      .parts = {{"nvvm", require_any(root, {"nvvm"})},
                {"targets/x86_64-linux/include", include},
                {"targets/x86_64-linux/lib/libcudart.so", runtime}}};
  add_parts(sdk, root, "",
            {"bin/bin2c", "bin/crt", "bin/cudafe++", "bin/cuobjdump", "bin/fatbinary", "bin/nvcc*",
             "bin/nvlink", "bin/ptxas"});
  add_parts(sdk, runtime.parent_path(), "targets/x86_64-linux/lib",
            {"libcudadevrt.a", "libcudart_static.a", "stubs"});
  return sdk;
}

InstalledSdk read_rocm(const fs::path& root) {
  const fs::path header = root / "include/hip/hip_version.h";
  const fs::path llvm =
      require_any(root, {"lib/llvm/bin/clang", "llvm/bin/clang"}).parent_path().parent_path();
  InstalledSdk sdk{.root = root,
                   .facts = {.backend = Backend::rocm,
                             .sdk = Version(defined_number(header, "HIP_VERSION_MAJOR"),
                                            defined_number(header, "HIP_VERSION_MINOR"))},
                   .parts = {{"include", root / "include"},
                             {"lib/libamdhip64.so", require_any(root, {"lib/libamdhip64.so*"})},
                             {"amdgcn/bitcode",
                              require_any(root, {"amdgcn/bitcode", "lib/llvm/amdgcn/bitcode",
                                                 "lib/llvm/lib/clang/*/lib/amdgcn/bitcode"})}}};
  add_parts(sdk, root, "", {"bin/.hipVersion", "lib/rocm_sysdeps/lib", "share/hip/version"});
  add_parts(sdk, llvm, "lib/llvm",
            {"bin/clang", "bin/clang-[0-9]*", "bin/clang-linker-wrapper", "bin/clang-offload-*",
             "bin/ld.lld", "bin/lld", "bin/llvm-objcopy", "bin/llvm-offload-*", "lib/*.so*",
             "lib/clang/*/include"});
  return sdk;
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
  if (const auto cuda = field("cuda")) {
    sdk.facts.backend = Backend::cuda;
    sdk.facts.sdk = *cuda;
  } else if (const auto hip = field("hip")) {
    // The two differ from ROCm 10 on. The client takes the first, where Torch reports it.
    sdk.facts.backend = Backend::rocm;
    sdk.facts.sdk = field("rocm").value_or(*hip);
  }
  add_parts(sdk, root, "", builtin_recipe("torch").keep);
  return sdk;
}

std::optional<InstalledSdk> read_sdk(const fs::path& root) {
  if (fs::exists(root / "version.py") && fs::exists(root / "include/ATen")) {
    return read_torch(root);
  }
  if (fs::exists(root / "include/hip/hip_version.h")) {
    return read_rocm(root);
  }
  return fs::exists(root / "bin/nvcc") ? std::optional(read_cuda(root)) : std::nullopt;
}

}  // namespace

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
