#include <fmt/format.h>

#include <algorithm>

#include "backend/backend.hpp"
#include "backend/cuda/code_reader.hpp"
#include "backend/cuda/images.hpp"
#include "backend/cuda/split.hpp"
#include "backend/installed_sdk.hpp"
#include "support/resources.hpp"
#include "toolchain/layer.hpp"

namespace kbuild {
namespace {

// kbuild's scheduler decides how many threads run.
Strings without_threads(const Strings& flags) {
  Strings kept;
  for (std::size_t i = 0; i < flags.size(); ++i) {
    const bool is_forwarded = i > 0 && match(flags[i - 1], "-X[a-z]+|--[a-z]+-options");
    if (is_forwarded || !match(flags[i], "(-t|--threads)([= ]?[0-9]+)?")) {
      kept.push_back(flags[i]);
    } else if (flags[i] == "-t" || flags[i] == "--threads") {
      ++i;
    }
  }
  return kept;
}

std::string number_of(const GpuArch& arch) { return replace_all(arch.target(), "sm_", ""); }

// nvcc makes one kind of machine code for 10.0 and 10.0f, and the second runs wherever the first
// does.
bool has_family_code(const GpuArch& arch, const GpuArchs& archs) {
  return arch.suffix().empty() && std::ranges::any_of(archs, [&](const GpuArch& other) {
           return other.processor() == arch.processor() && other.suffix() == "f";
         });
}

InstalledSdk read_toolkit(const fs::path& root) {
  const std::string target(build_machine.cuda_target);
  const fs::path include =
      require_any(root, {target + "/include/cuda_runtime_api.h", "include/cuda_runtime_api.h"})
          .parent_path();
  const fs::path runtime =
      require_any(include.parent_path(), {"lib/libcudart.so*", "lib64/libcudart.so*"});
  const std::uint64_t version = defined_number(include / "cuda_runtime_api.h", "CUDART_VERSION");
  InstalledSdk sdk{
      .root = root,
      .facts = {.backend = Backend::cuda, .sdk = Version(version / 1000, version % 1000 / 10)},
      .parts = {{"nvvm", require_any(root, {"nvvm"})},
                {target + "/include", include},
                {target + "/lib/libcudart.so", runtime}},
      // Each packager's nvcc.profile looks in its own places.
      .links = {{target + "/nvvm", "../../nvvm"},
                {"include", target + "/include"},
                {"lib64", target + "/lib"}},
      .programs = {"bin/nvcc", "bin/cudafe++", "bin/ptxas", "bin/fatbinary", "nvvm/bin/cicc"},
      .missing_library_advice = "import a toolkit from NVIDIA's installer, wheels or conda-forge"};
  add_parts(sdk, root, "",
            {"bin/bin2c", "bin/crt", "bin/cudafe++", "bin/cuobjdump", "bin/fatbinary", "bin/nvcc*",
             "bin/nvlink", "bin/ptxas"});
  add_parts(sdk, runtime.parent_path(), target + "/lib",
            {"libcudadevrt.a", "libcudart_static.a", "stubs"});
  return sdk;
}

class CudaRules final : public BackendRules {
 public:
  std::optional<Language> gpu_language(std::string_view path) const override {
    return path.ends_with(".cu") ? std::optional(Language::cuda) : std::nullopt;
  }

  Strings cmake_architectures(const GpuArchs& archs) const override {
    Strings names;
    for (const GpuArch& arch : archs) {
      if (!has_family_code(arch, archs)) {
        names.push_back(number_of(arch) + (arch.has_ptx() ? "" : "-real"));
      } else if (arch.has_ptx()) {
        names.push_back(number_of(arch) + "-virtual");
      }
    }
    return names;
  }

  Strings device_link_flags(const GpuArchs& archs, const Strings& flags) const override {
    Strings result;
    for (const GpuArch& arch : archs) {
      if (!has_family_code(arch, archs)) {
        result.push_back(fmt::format("-gencode=arch=compute_{0},code=sm_{0}", number_of(arch)));
      }
    }
    constexpr const char* with_value =
        "-X(nvlink|fatbin)|--nvlink-options|--?compress-mode|-gencode|--generate-code";
    append(result,
           flags_matching(flags, fmt::format("-G|--device-debug|({})=.*", with_value).c_str(),
                          with_value));
    return result;
  }

  Strings device_link_sandbox_flags() const override { return {"--keep", "--keep-dir", "/tmp"}; }

  Strings adapt_flags(Strings flags, const Compute& compute) const override {
    // Older toolkits lack the option, and behave as if it were false.
    if (compute.version < Version(12, 8)) {
      std::erase_if(flags, [](const std::string& flag) {
        return match(flag, "--?static-global-template-stub=(true|false)").has_value();
      });
    }
    return without_threads(flags);
  }

  Strings sandbox_flags(const Compute& compute, const std::string& object) const override {
    // Without --keep, temporary names hold a process id, and they reach symbol names.
    Strings flags{"--keep", "--keep-dir", "/tmp"};
    const std::string unit = Digest::of(object).hex().substr(0, 15);
    append(flags, {"-include", fmt::format("{}/anchor.h", sandbox_folder),
                   "-DKBUILD_UNIT=kbuild_unit_" + unit});
    if (compute.version >= Version(12, 9)) {
      flags.push_back("-frandom-seed=0x" + unit);
    }
    return flags;
  }

  FileSet sandbox_files() const override {
    return {{"anchor.h", Blob(std::string(resource("templates/anchor.h")))}};
  }

  Strings thread_flags(std::size_t threads) const override {
    return {"--threads", std::to_string(threads)};
  }

  Strings keep_temps_flags() const override { return {}; }

  std::unique_ptr<CompileMethod> split(SplitCompile& compile) const override {
    return split_nvcc_call(compile);
  }

  std::unique_ptr<DevSteps> dev_steps(StepRunner& runner) const override {
    return nvcc_dev_steps(runner);
  }

  std::string advice(const Action& /*action*/, const std::string& printed) const override {
    if (printed.contains("hidden symbol") && printed.contains(".cudafe1.cpp")) {
      return R"(if that is a template kernel that another source instantiates: from CUDA 13 on, such a launch needs "-rdc=true" or "-static-global-template-stub=false" in cuda-flags)";
    }
    return {};
  }

  Strings editor_flags() const override {
    return {"-xcuda",
            "--cuda-host-only",
            "-nocudalib",
            "--no-cuda-version-check",
            "-Wno-unknown-cuda-version",
            fmt::format("--cuda-path={}/cuda", toolchain_root),
            fmt::format("-isystem{}/cuda/{}/include", toolchain_root, build_machine.cuda_target)};
  }

  DeviceImages read_images(const ElfFile& library) const override {
    return read_cuda_library(library);
  }

  const CodeReader* code_reader() const override { return &cuda_code_reader(); }

  std::optional<InstalledSdk> read_installed_sdk(const fs::path& root) const override {
    return fs::exists(root / "bin/nvcc") ? std::optional(read_toolkit(root)) : std::nullopt;
  }
};

}  // namespace

const BackendRules& cuda_rules() {
  static const CudaRules rules;
  return rules;
}

}  // namespace kbuild
