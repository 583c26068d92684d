#pragma once

#include <cstdint>
#include <string>

#include "backend/dev_steps.hpp"
#include "backend/device_image.hpp"
#include "backend/split_compile.hpp"
#include "support/blob.hpp"
#include "support/names.hpp"
#include "toolchain/installed_sdk.hpp"
#include "variant/catalog.hpp"

namespace kbuild {

class CodeReader;

// Named as in CMake.
enum class Language : std::uint8_t { c, cxx, cuda, hip, assembly };
inline constexpr EnumNames<Language, 5> language_name{{"C", "CXX", "CUDA", "HIP", "ASM"}};

inline bool is_gpu_language(Language language) {
  return language != Language::c && language != Language::cxx && language != Language::assembly;
}

inline constexpr std::string_view sandbox_folder = "/kbuild/compile";

// What differs between CPU, CUDA and ROCm in kbuild's code. Their fixed flags and libraries are in
// templates/cmake/<backend>.cmake.
class BackendRules {
 public:
  virtual ~BackendRules() = default;

  // The language of a .cu or .hip file, or nothing if this backend cannot compile it.
  virtual std::optional<Language> gpu_language(std::string_view path) const = 0;
  virtual bool needs_hipify(std::string_view /*path*/) const { return false; }

  // For CMake's <LANG>_ARCHITECTURES. Entries that the compiler refuses side by side become ones
  // that it takes, and that serve the same GPUs.
  virtual Strings cmake_architectures(const GpuArchs& archs) const = 0;

  // The spec's GPU flags, as this toolkit can take them.
  virtual Strings adapt_flags(Strings flags, const Compute& /*compute*/) const { return flags; }

  // For the device link of sources that were compiled for these architectures, with these flags.
  virtual Strings device_link_flags(const GpuArchs& /*archs*/, const Strings& /*flags*/) const {
    return {};
  }
  // What that link needs to give the same bytes each time; see sandbox_flags.
  virtual Strings device_link_sandbox_flags() const { return {}; }

  // What a GPU compile of `object` needs to give the same bytes each time. These flags count on a
  // private /tmp, so they are not in the CMake project.
  virtual Strings sandbox_flags(const Compute& compute, const std::string& object) const = 0;

  // The files that those flags count on, in sandbox_folder.
  virtual FileSet sandbox_files() const { return {}; }

  // Makes one call work on several architectures at once. Empty if the compiler cannot.
  virtual Strings thread_flags(std::size_t /*threads*/) const { return {}; }

  // Leaves PTX or assembly in /tmp or beside the object.
  virtual Strings keep_temps_flags() const = 0;

  // The compile of a GPU source as steps. Null if it must be one call.
  virtual std::unique_ptr<CompileMethod> split(SplitCompile& /*compile*/) const { return nullptr; }
  // Likewise for a --dev build.
  virtual std::unique_ptr<DevSteps> dev_steps(StepRunner& /*runner*/) const { return nullptr; }

  // What to do about a failed action, or nothing.
  virtual std::string advice(const Action& /*action*/, const std::string& /*printed*/) const {
    return {};
  }
  // `is_converted` says whether the source went through hipify.
  virtual std::string missing_header_advice(const std::string& /*header*/,
                                            bool /*is_converted*/) const {
    return {};
  }

  // The files of templates/cmake that <backend>.cmake needs.
  virtual Strings cmake_modules() const { return {}; }
  // With these, clangd parses a GPU source.
  virtual Strings editor_flags() const { return {}; }

  // The images are valid as long as `library`.
  virtual DeviceImages read_images(const ElfFile& /*library*/) const { return {}; }
  // Null if it has no images.
  virtual const CodeReader* code_reader() const { return nullptr; }

  // Nothing if `root` is not this backend's SDK.
  virtual std::optional<InstalledSdk> read_installed_sdk(const fs::path& /*root*/) const {
    return std::nullopt;
  }
};

// The flags that match `alone`, and those that match `with_value` together with the next one.
Strings flags_matching(const Strings& flags, const char* alone, const char* with_value);

const BackendRules& cpu_rules();
const BackendRules& cuda_rules();
const BackendRules& rocm_rules();
const BackendRules& rules_for(Backend backend);

// Those of every backend.
DeviceImages read_images(const ElfFile& library);

}  // namespace kbuild
