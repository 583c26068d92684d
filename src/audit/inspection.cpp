#include "audit/inspection.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "support/error.hpp"

namespace kbuild {

Inspection inspect_library(const fs::path& path) {
  const ElfFile library(path);
  try {
    const DeviceImages images = read_images(library);
    Inspection inspection{.gpus = supported_gpus(images), .range = capability_range(images)};
    for (const DeviceImage& image : images) {
      ArchCode& code = inspection.code[image.arch];
      code.size += image.size;
      code.stored_size += image.stored.size();
      if (!image.arch.has_ptx()) {
        const ElfFile object{Blob(image.code())};
        append(code.kernels, rules_for(image.arch.backend()).read_kernels(object));
      }
    }
    for (auto& [arch, code] : inspection.code) {
      std::ranges::stable_sort(code.kernels, {}, &KernelResources::name);
    }
    return inspection;
  } catch (const Error& error) {
    throw Error(fmt::format("{}: {}", path.string(), error.what()));
  }
}

}  // namespace kbuild
