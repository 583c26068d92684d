#include "audit/openmp_lint.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "audit/parallel_code.hpp"
#include "spec/source_kind.hpp"
#include "support/cxx_tokens.hpp"
#include "support/include_graph.hpp"

namespace kbuild {
namespace {

// Also where the flag is forwarded to the host compiler.
bool enables_openmp(const Strings& flags) {
  bool enabled = false;
  for (const std::string& word : split(join(flags, " "), " ,=\"'")) {
    if (word == "-fopenmp" || word == "--openmp" || word == "-fno-openmp") {
      enabled = word != "-fno-openmp";
    }
  }
  return enabled;
}

// One source, as one backend compiles it: with the flags of all the tables that list it.
struct Unit {
  const Component* table = nullptr;
  Strings flags;
};

std::map<std::string, Unit> units_of(const Spec& spec, Backend backend) {
  std::map<std::string, Unit> units;
  const auto add = [&](const Component& table) {
    for (const Entry& source : table.sources) {
      const SourceKind kind = kind_of(source.text);
      if (kind != SourceKind::other && kind != SourceKind::assembly) {
        Unit& unit = units[source.text];
        unit.table = &table;
        const auto& host_flags = kind == SourceKind::c ? table.c_flags : table.cxx_flags;
        append(unit.flags, texts_of(is_gpu_source(source.text) ? table.gpu_flags : host_flags));
      }
    }
  };
  add(spec.binding);
  for (const Component& kernel : spec.kernels) {
    if (kernel.backend == backend && !kernel.is_rust) {
      add(kernel);
    }
  }
  return units;
}

std::string what_is_missing(const std::string& source, const Component& table, Backend backend) {
  if (!is_gpu_source(source)) {
    return fmt::format("the {} of [{}] lack -fopenmp",
                       kind_of(source) == SourceKind::c ? "c-flags" : "cxx-flags", table.name);
  }
  const DeviceTraits* device = device_of(backend);
  return device == nullptr || device->openmp_flag.empty()
             ? "HIP sources have no OpenMP"
             : fmt::format("the {} of [{}] lack {}", device->flags_key, table.name,
                           device->openmp_flag);
}

using ParallelFiles = std::map<std::string, ParallelCode>;

// Whether the unit's other files name a function that leads to the header's parallel code.
bool may_call(const FileSet& unit, const std::string& header, const ParallelCode& code) {
  return code.functions.contains("") || std::ranges::any_of(unit, [&](const auto& file) {
           const std::string text = file.first == header ? "" : file.second.read();
           return std::ranges::any_of(cxx_tokens(text), [&](const Token& token) {
             return code.functions.contains(std::string(token.text));
           });
         });
}

// By file, why its parallel code is serial in this backend.
std::map<std::string, std::string> serial_files(const Project& project, Backend backend,

                                                const ParallelFiles& parallel) {
  std::map<std::string, Unit> units = units_of(project.spec, backend);
  FileSet threaded;
  std::erase_if(units, [&](const auto& unit) {
    const bool has_openmp = enables_openmp(unit.second.flags);
    if (has_openmp) {
      threaded.merge(project.includes->files_seen_from({unit.first}, unit.second.flags));
    }
    return has_openmp;
  });
  std::map<std::string, std::string> serial;
  for (const auto& [source, unit] : units) {
    const FileSet seen = project.includes->files_seen_from({source}, unit.flags);
    for (const auto& [path, code] : parallel) {
      // Other tables often include a threaded table's header only for its declarations.
      if (seen.contains(path) && !serial.contains(path) &&
          (path == source || !threaded.contains(path) || may_call(seen, path, code))) {
        serial.emplace(path, what_is_missing(source, *unit.table, backend));
      }
    }
  }
  return serial;
}

}  // namespace

Findings check_openmp(const Project& project) {
  ParallelFiles parallel;
  for (const auto& [path, blob] : project.sources) {
    if (auto code = find_parallel_code(blob.read())) {
      parallel.emplace(path, std::move(*code));
    }
  }
  if (parallel.empty()) {
    return {};
  }
  std::map<std::string, std::string> serial;
  for (const Backend backend : project.spec.backends) {
    if (is_compiled_backend(backend)) {
      serial.merge(serial_files(project, backend, parallel));
    }
  }
  Findings findings;
  for (const auto& [path, reason] : serial) {
    findings.push_back(
        {.check = "openmp",
         .severity = Severity::warning,
         .message = fmt::format("{} runs on one thread: {}", parallel.at(path).what, reason),
         .file = path,
         .line = parallel.at(path).line,
         .folder = project.shown_root});
  }
  return findings;
}

}  // namespace kbuild
