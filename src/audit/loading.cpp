#include "audit/loading.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "platform/machine.hpp"

namespace kbuild {
namespace {

// glibc keeps 1664 bytes, plus padding, for all the libraries that a process opens. It counts on
// 144 for each, and on 512 to spare.
constexpr std::uint64_t most_static_tls = 1664 + 64;
constexpr std::uint64_t safe_static_tls = 512;

bool is_on_search_path(const ElfFile& library, const fs::path& path, const std::string& needed,
                       const FileSet& files) {
  return std::ranges::any_of(library.search_path(), [&](const std::string& folder) {
    const auto parts = match(folder, R"(\$(ORIGIN|\{ORIGIN\})(/.*)?)");
    return parts &&
           files.contains((path.parent_path() / ("." + parts->back()) / needed).lexically_normal());
  });
}

}  // namespace

Findings check_loader(const ElfFile& library, const fs::path& path, const std::string& platform,
                      const FileSet& files) {
  Findings findings;
  const auto add = [&](const char* check, Severity severity, std::string message) {
    findings.push_back({.check = check, .severity = severity, .message = std::move(message)});
  };
  const auto* known = std::ranges::find(machines, library.machine(), &Machine::elf_machine);
  const Machine machine = known == machines.end() ? Machine{} : *known;
  const LoaderDemands demands = library.loader_demands(machine.static_tls_relocation);
  if (std::ranges::contains(machines, platform, &Machine::name) && platform != machine.name) {
    add("loader", Severity::error, fmt::format("is not built for {}", platform));
  }
  if (!demands.is_shared_library) {
    add("loader", Severity::error, "is a program or an object file, not a shared library");
  } else if (demands.forbids_dlopen) {
    add("loader", Severity::error, "is linked with -z nodlopen");
  } else if (demands.executable_stack.value_or(machine.stack_is_executable)) {
    add("executable-stack", Severity::error,
        "asks for an executable stack, which glibc 2.41 and later refuse");
  }
  if (demands.static_tls_bytes > safe_static_tls) {
    const bool never_fits = demands.static_tls_bytes > most_static_tls;
    add("static-tls", never_fits ? Severity::error : Severity::warning,
        fmt::format("needs {} bytes of static TLS, {}", demands.static_tls_bytes,
                    never_fits ? "which is more than the loader has"
                               : "which other libraries may have taken by then"));
  }
  for (const std::string& needed : library.needed_libraries()) {
    const bool is_shipped = std::ranges::any_of(
        files, [&](const auto& file) { return fs::path(file.first).filename() == needed; });
    // It loads if the package opens that one first.
    if (is_shipped && !is_on_search_path(library, path, needed, files)) {
      add("loader", Severity::warning,
          fmt::format("needs the variant's {}, but has no $ORIGIN path that leads there", needed));
    }
  }
  return findings;
}

Findings check_module_init(const ElfFile& library, const std::string& module) {
  const std::string wanted = "PyInit_" + module;
  const Strings exported = library.exported_symbols();
  if (contains(exported, wanted) || contains(exported, "PyModExport_" + module)) {
    return {};
  }
  std::string reason = "defines no PyInit_ function";
  for (const DefinedSymbol& symbol : library.defined_symbols()) {
    const std::string name = demangled(symbol.name);
    if (symbol.name == wanted) {
      reason = "hides its PyInit_ function";
      break;
    }
    if (symbol.is_function && name.contains(wanted + "(")) {
      reason = "has a PyInit_ function that is not extern \"C\"";
      break;
    }
    if (symbol.is_function && name.starts_with("PyInit_")) {
      reason = fmt::format("defines {}, not {}", name, wanted);
    }
  }
  return {{.check = "module-init", .message = reason + ", so Python cannot import it"}};
}

}  // namespace kbuild
