#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "backend/backend.hpp"
#include "backend/installed_sdk.hpp"
#include "backend/rocm/code_reader.hpp"
#include "backend/rocm/images.hpp"
#include "backend/rocm/split.hpp"
#include "support/digest.hpp"

namespace kbuild {
namespace {

// Clang wants a mode such as xnack named in all of a processor's entries or in none. An entry that
// leaves it open stands for both of its values.
GpuArchs with_modes_spelled_out(GpuArchs archs) {
  for (const std::string mode : {":sramecc", ":xnack"}) {
    GpuArchs result;
    for (const GpuArch& arch : archs) {
      const bool must_choose =
          !arch.suffix().contains(mode) && std::ranges::any_of(archs, [&](const GpuArch& other) {
            return other.processor() == arch.processor() && other.suffix().contains(mode);
          });
      for (const std::string& choice :
           must_choose ? Strings{mode + "+", mode + "-"} : Strings{""}) {
        result.push_back(GpuArch::parse(arch.text() + choice).value());
      }
    }
    archs = normalized(result);
  }
  return archs;
}

InstalledSdk read_rocm(const fs::path& root) {
  const fs::path header = root / "include/hip/hip_version.h";
  const fs::path llvm =
      require_any(root, {"lib/llvm/bin/clang", "llvm/bin/clang"}).parent_path().parent_path();
  InstalledSdk sdk{
      .root = root,
      .facts = {.backend = Backend::rocm,
                .sdk = Version(defined_number(header, "HIP_VERSION_MAJOR"),
                               defined_number(header, "HIP_VERSION_MINOR"))},
      .parts = {{"include", root / "include"},
                {"lib/libamdhip64.so", require_any(root, {"lib/libamdhip64.so*"})},
                {"amdgcn/bitcode", require_any(root, {"amdgcn/bitcode", "lib/llvm/amdgcn/bitcode",
                                                      "lib/llvm/lib/clang/*/lib/amdgcn/bitcode"})}},
      .links = {{"llvm", "lib/llvm"}},
      .programs = {"llvm/bin/clang", "llvm/bin/ld.lld", "llvm/bin/clang-offload-bundler"},
      .missing_library_advice = "copy that library to the SDK's lib/llvm/lib, and import it again"};
  add_parts(sdk, root, "", {"bin/.hipVersion", "lib/rocm_sysdeps/lib", "share/hip/version"});
  add_parts(sdk, llvm, "lib/llvm",
            {"bin/clang", "bin/clang-[0-9]*", "bin/clang-linker-wrapper", "bin/clang-offload-*",
             "bin/ld.lld", "bin/lld", "bin/llvm-objcopy", "bin/llvm-offload-*", "lib/*.so*",
             "lib/clang/*/include"});
  return sdk;
}

bool is_cuda_header(const std::string& header) {
  return match(
             header,
             R"((ATen/cuda|c10/cuda|cooperative_groups|crt|cub|cuda|nv|nvtx3|thrust/system/cuda)/.*|)"
             R"((cuda|cublas|cufft|cufile|cupti|curand|cusolver|cusparse|cudnn|nccl|nvrtc|nvml|)"
             R"(nvjpeg|npp|nvToolsExt|sm_[0-9]+_)[^/]*\.h(pp)?|(cooperative_groups|cuComplex|mma|)"
             R"(math_(constants|functions)|(builtin|device|driver|vector)_types|)"
             R"((device|device_atomic|vector)_functions|device_launch_parameters)\.h)")
      .has_value();
}

// What a line of Clang's output looks like at each usual obstacle to a port, and the way round it.
constexpr std::array<std::pair<const char*, const char*>, 7> obstacles{{
    {".*error: .*mask must be a 64-bit integer.*",
     "an AMD GPU's warp has 32 or 64 lanes, so a mask has 64 bits. Under #ifdef "
     "__HIP_PLATFORM_AMD__, pass ~0ull or __activemask(), and give a shuffle that counts on 32 "
     "lanes a width of 32; or take rocm out of `backends`"},
    {".*error: use of undeclared identifier '__(shfl[a-z_]*|ballot|any|all|match_a[a-z]*)_sync'.*",
     R"(before ROCm 7 the warp functions that take a mask need "-DHIP_ENABLE_WARP_SYNC_BUILTINS" in hip-flags; their masks have 64 bits)"},
    {".*error: no (member|template) named '(reduce|plus|less|greater|memcpy_async|"
     "(in|ex)clusive_scan)' in namespace 'cooperative_groups'.*",
     "hip_cooperative_groups.h has no reductions, scans or asynchronous copies; under #ifdef "
     "__HIP_PLATFORM_AMD__, use the group's shuffles, hipCUB or a plain copy"},
    {".*error: use of undeclared identifier '__trap'.*",
     R"(HIP calls that __builtin_trap; put "-D__trap=__builtin_trap" in hip-flags)"},
    {".*error: invalid (in|out)put constraint '[=+]?[dfhl]' in asm.*",
     "AMD GPUs cannot run inline PTX; give that code an alternative under #ifdef "
     "__HIP_PLATFORM_AMD__"},
    {"clang.*: error: (unknown argument|unsupported option).*",
     "this Clang lacks that option. Take it out of hip-flags if it is nvcc's or hipcc's; if only "
     "AMD's build of Clang has it, choose that with a [[toolchain]] in kbuild.toml, such as "
     R"(compute = "rocm72-amd")"},
    {R"(.*\(LLVM option parsing\): Unknown command line argument.*)",
     R"(this LLVM lacks that option. Take it and its "-mllvm" out of hip-flags; if only AMD's build of LLVM has it, choose that with a [[toolchain]] in kbuild.toml, such as compute = "rocm72-amd")"},
}};

class RocmRules final : public BackendRules {
 public:
  std::optional<Language> gpu_language(std::string_view /*path*/) const override {
    return Language::hip;
  }

  bool needs_hipify(std::string_view path) const override { return path.ends_with(".cu"); }

  Strings cmake_architectures(const GpuArchs& archs) const override {
    return texts_of(with_modes_spelled_out(archs));
  }

  // Only AMD's Clang has -parallel-jobs, which changes no code. --amdgpu-target is hipcc's word.
  Strings adapt_flags(Strings flags, const Compute& /*compute*/) const override {
    std::erase_if(flags, [](const std::string& flag) {
      return match(flag, "--?parallel-jobs=[0-9]+").has_value();
    });
    for (std::string& flag : flags) {
      if (const auto targets = match(flag, "--amdgpu-target=(.+)")) {
        flag = "--offload-arch=" + targets->front();
      }
    }
    return flags;
  }

  // Machine code is generated only here, so the flags that shape it are needed again.
  Strings device_link_flags(const GpuArchs& archs, const Strings& flags) const override {
    Strings result;
    for (const std::string& name : cmake_architectures(archs)) {
      result.push_back("--offload-arch=" + name);
    }
    append(result,
           flags_matching(flags, "-[Ogm].*|--offload-compress.*", "-mllvm|-Xoffload-linker"));
    return result;
  }

  // Clang's own compilation-unit id hashes every option, even those that change no code.
  Strings sandbox_flags(const Compute& /*compute*/, const std::string& object) const override {
    return {"-cuid=" + Digest::of(object).hex().substr(0, 16)};
  }

  Strings keep_temps_flags() const override { return {"-save-temps=obj"}; }

  Strings cmake_modules() const override {
    return {"conditionals.py", "hip_link.py", "hip/lib/cmake/hip-lang/hip-lang-config.cmake"};
  }

  std::unique_ptr<CompileMethod> split(SplitCompile& compile) const override {
    return split_hip_call(compile);
  }

  std::unique_ptr<DevSteps> dev_steps(StepRunner& runner) const override {
    return hip_dev_steps(runner);
  }

  std::string advice(const Action& action, const std::string& printed) const override {
    if (contains(action.argv, "-D__HIP_NO_HALF_CONVERSIONS__=1") &&
        printed.contains("error: no matching conversion") && printed.contains("'__half'")) {
      return R"(Torch turns HIP's conversions of __half off, which rocWMMA 2 needs among others; put "-U__HIP_NO_HALF_CONVERSIONS__" in hip-flags)";
    }
    for (const std::string& line : kbuild::split(printed, "\n")) {
      for (const auto& [symptom, way_round] : obstacles) {
        if ((line.contains("error: ") || line.contains("LLVM")) && match(line, symptom)) {
          return way_round;
        }
      }
    }
    return {};
  }

  std::string missing_header_advice(const std::string& header, bool is_converted) const override {
    if (!is_cuda_header(header)) {
      return {};
    }
    return is_converted
               ? fmt::format(
                     "hipify knows no ROCm header for {}; keep that include from ROCm with #ifndef "
                     "__HIP_PLATFORM_AMD__",
                     header)
               : fmt::format(
                     "{} is CUDA's. Hipify converts a source only in a table that also lists a .cu "
                     "file, and "
                     "never a .hip file; list it in such a table, name it .cu, or write it for HIP",
                     header);
  }

  Strings editor_flags() const override {
    // ROCm 6's headers need this macro, which newer Clangs no longer define.
    return {"-xhip", "--cuda-host-only", "-nogpulib", "-D__AMDGCN_WAVEFRONT_SIZE=64",
            "-Wno-macro-redefined"};
  }

  DeviceImages read_images(const ElfFile& library) const override {
    return read_hip_images(library.section(".hip_fatbin"));
  }

  const CodeReader* code_reader() const override { return &hip_code_reader(); }

  std::optional<InstalledSdk> read_installed_sdk(const fs::path& root) const override {
    return fs::exists(root / "include/hip/hip_version.h") ? std::optional(read_rocm(root))
                                                          : std::nullopt;
  }
};

}  // namespace

const BackendRules& rocm_rules() {
  static const RocmRules rules;
  return rules;
}

}  // namespace kbuild
