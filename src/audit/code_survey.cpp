#include "audit/code_survey.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "backend/backend.hpp"
#include "support/free_resources.hpp"
#include "support/thread_pool.hpp"

namespace kbuild {
namespace {

// A processor stands for all its suffixes, and its PTX.
bool is_wanted(const GpuArch& arch, const SurveyFilter& filter) {
  return filter.archs.empty() || std::ranges::any_of(filter.archs, [&](const GpuArch& wanted) {
           return wanted.processor() == arch.processor() &&
                  (wanted.suffix().empty() || wanted.suffix() == arch.suffix()) &&
                  (!wanted.has_ptx() || arch.has_ptx());
         });
}

bool is_wanted(const std::string& name, const std::string& symbol, const SurveyFilter& filter) {
  return filter.kernels.empty() ||
         std::ranges::any_of(filter.kernels, [&](const std::string& part) {
           return name.contains(part) || symbol == part;
         });
}

ArchSurvey survey_image(const DeviceImage& image, const StableNames& names,
                        const SurveyFilter& filter) {
  const ImageCode code = rules_for(image.arch.backend()).code_reader()->read(image);
  const Fingerprinter fingerprinter(code, names);
  ArchSurvey survey;
  std::set<std::size_t> kernel_pieces;
  for (const KernelCode& kernel : code.kernels) {
    const auto& [resources, piece, size] = kernel;
    kernel_pieces.insert(piece);
    const std::string& stable = fingerprinter.name_of(piece);
    const std::string& name = stable.empty() ? resources.name : stable;
    if (is_wanted(name, resources.name, filter)) {
      const Callees callees = callees_of(code, kernel);
      survey.kernels.push_back({.name = name,
                                .resources = with_callees(resources, callees),
                                .callees = callees,
                                .size = size,
                                .fingerprint = fingerprinter.of(piece)});
    }
  }
  for (std::size_t piece = 0; filter.kernels.empty() && piece < code.pieces.size(); ++piece) {
    if (const std::string& name = fingerprinter.name_of(piece);
        !name.empty() && !kernel_pieces.contains(piece)) {
      const Fingerprint fingerprint = fingerprinter.of(piece);
      survey.symbols[name].emplace(fingerprint.code, fingerprint.data);
    }
  }
  return survey;
}

void survey_library(const std::string& name, const fs::path& file, const StableNames& names,
                    const SurveyFilter& filter, const std::stop_token& stop, CodeSurvey& survey) {
  const ElfFile library(file);
  const DeviceImages images = read_images(library);
  std::vector<std::optional<ArchSurvey>> parts(images.size());
  ThreadPool pool(available_cores());
  for (std::size_t i = 0; i < images.size(); ++i) {
    if (is_wanted(images[i].arch, filter)) {
      pool.add([&, i] {
        throw_if_stopped(stop);
        parts[i] = survey_image(images[i], names, filter);
      });
    }
  }
  pool.wait();
  for (std::size_t i = 0; i < images.size(); ++i) {
    std::optional<ArchSurvey>& part = parts[i];
    if (!part) {
      continue;
    }
    ArchSurvey& whole = survey[images[i].arch];
    for (SurveyedKernel& kernel : part->kernels) {
      kernel.library = name;
      kernel.file = file;
      kernel.image = i;
      whole.kernels.push_back(std::move(kernel));
    }
    for (auto& [symbol, fingerprints] : part->symbols) {
      whole.symbols[symbol].merge(fingerprints);
    }
  }
}

}  // namespace

CodeSurvey survey_code(const LibrarySet& set, const SurveyFilter& filter,
                       const std::stop_token& stop) {
  const StableNames names(set.ops_ids);
  CodeSurvey survey;
  for (const auto& [name, file] : set.libraries) {
    try {
      survey_library(name, file, names, filter, stop, survey);
    } catch (const Error& error) {
      throw_if_stopped(stop);
      throw Error(fmt::format("{}: {}", file.string(), error.what()), error.parts());
    }
  }
  return survey;
}

}  // namespace kbuild
