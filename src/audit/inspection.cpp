#include "audit/inspection.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "audit/callees.hpp"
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
        const ImageCode pieces = rules_for(image.arch.backend()).code_reader()->read(image);
        for (const KernelCode& kernel : pieces.kernels) {
          code.kernels.push_back(with_callees(kernel.resources, callees_of(pieces, kernel)));
        }
      }
    }
    for (auto& [arch, code] : inspection.code) {
      std::ranges::stable_sort(code.kernels, {}, &KernelResources::name);
    }
    return inspection;
  } catch (const Error& error) {
    throw Error(fmt::format("{}: {}", path.string(), error.what()), error.parts());
  }
}

}  // namespace kbuild
