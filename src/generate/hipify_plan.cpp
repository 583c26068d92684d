#include "generate/hipify_plan.hpp"

#include <algorithm>

#include "spec/source_kind.hpp"

namespace kbuild {
namespace {

// A computed #include may lead to any file, data too. Such a file counts only if its name says so.
bool is_code(const std::string& path, const std::set<std::string>& included_names) {
  const fs::path name = fs::path(path).filename();
  return (kind_of(path) != SourceKind::other && kind_of(path) != SourceKind::assembly) ||
         included_names.contains(name) ||
         match(to_lower(name.extension().string()),
               R"(\.(cuh|cuinc|h|h\+\+|hh|hpp|hxx|inc|inl|ipp|tcc|tpp))");
}

}  // namespace

HipifyPlan plan_hipify(const std::vector<CompileGroup>& groups, const IncludeGraph& graph) {
  Strings sources;
  Strings flags;
  Strings may_be_portable;
  for (const CompileGroup& group : groups) {
    if (group.in_hipified_tree) {
      append(sources, group.sources);
      append(flags, group.flags);
      append(may_be_portable, group.always_hipified ? Strings{} : group.sources);
    }
  }
  HipifyPlan plan;
  if (sources.empty()) {
    return plan;
  }

  const FileSet seen = graph.files_seen_from(sources, flags);
  std::set<std::string> included_names;
  for (const fs::path included : graph.possible_includes(sources, flags)) {
    included_names.insert(included.filename());
  }
  for (const auto& [path, blob] : seen) {
    if (kind_of(path) != SourceKind::hip && is_code(path, included_names)) {
      plan.converted.insert(path);
    }
  }

  // A .cu file that never speaks of HIP was written for CUDA alone.
  std::set<std::string> knowing_hip;
  for (const char* word : {"<hip", "\"hip", "<roc", "\"roc", "hip_", "HIP", "ROCM"}) {
    knowing_hip.merge(graph.files_seeing(word));
  }
  const bool through_flags =
      std::ranges::any_of(graph.files_seen_from({}, flags),
                          [&](const auto& file) { return knowing_hip.contains(file.first); });
  for (const std::string& source : may_be_portable) {
    if (kind_of(source) != SourceKind::cuda || through_flags || knowing_hip.contains(source)) {
      plan.tried_as_written.insert(source);
    }
  }
  return plan;
}

}  // namespace kbuild
