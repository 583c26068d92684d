#pragma once

#include <map>
#include <set>
#include <stop_token>

#include "audit/callees.hpp"
#include "audit/fingerprint.hpp"
#include "audit/library_sets.hpp"

namespace kbuild {

struct SurveyedKernel {
  std::string name;     // The same in any build.
  std::string library;  // Likewise.
  fs::path file;
  std::size_t image = 0;  // Among that file's.
  KernelResources resources;
  Callees callees;
  std::optional<std::uint64_t> size;  // Nothing for PTX.
  Fingerprint fingerprint;
};

struct ArchSurvey {
  std::vector<SurveyedKernel> kernels;
  // Device variables, and functions that were not inlined. Several files may use one name.
  std::map<std::string, std::set<std::pair<Digest, Digest>>> symbols;
};

using CodeSurvey = std::map<GpuArch, ArchSurvey>;

struct SurveyFilter {
  GpuArchs archs;   // Empty: all.
  Strings kernels;  // Parts of names or symbols. Empty: all.
};

CodeSurvey survey_code(const LibrarySet& set, const SurveyFilter& filter,
                       const std::stop_token& stop);

}  // namespace kbuild
