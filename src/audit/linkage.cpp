#include "audit/linkage.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <set>

#include "audit/abi.hpp"
#include "audit/rocm_torch.hpp"
#include "platform/device.hpp"
#include "platform/machine.hpp"
#include "spec/flags.hpp"
#include "support/resources.hpp"

namespace kbuild {
namespace {

Node library_table() { return parse_resource("catalog/abi/libraries.toml"); }

// No layer has its symbols. The catalog lists those that most modules use.
constexpr std::string_view torch_python = "libtorch_python.so";

// Crosses off the symbols that the variant's libraries define.
class Resolver {
 public:
  Resolver(const ElfFile& library, const LayerFolders& layers) : layers_(layers) {
    const auto* known = std::ranges::find(machines, library.machine(), &Machine::elf_machine);
    machine_ = known == machines.end() ? &build_machine : known;
    for (const ImportedSymbol& symbol : library.imported_symbols()) {
      // Python's own are the ABI check's business.
      if (!symbol.weak && !is_python_symbol(symbol.name)) {
        open_.insert(symbol.name);
      }
    }
  }

  Strings unresolved() const { return {open_.begin(), open_.end()}; }

  const Machine& machine() const { return *machine_; }

  // Whether that file of the layer was at hand.
  bool use_library(const std::string& mount, const fs::path& path) {
    const auto file = find(mount, path);
    if (file && !open_.empty()) {
      for (const std::string& name : ElfFile(*file).exported_symbols()) {
        open_.erase(name);
      }
    }
    return file.has_value();
  }

  bool use_list(const std::string& mount, const fs::path& path) {
    const auto file = find(mount, path);
    if (file && !open_.empty()) {
      const std::string text = read_file(*file);
      for (const auto line : std::views::split(text, '\n')) {
        const std::string_view name(line);
        if (const auto found = open_.find(name.substr(0, name.find('@'))); found != open_.end()) {
          open_.erase(found);
        }
      }
    }
    return file.has_value();
  }

  // From the first layer that has it.
  bool use_needed(const std::string& name) {
    if (name == torch_python) {
      for (const std::string& symbol : split(resource("catalog/abi/torch_python.txt"), "\n")) {
        open_.erase(symbol);
      }
      return false;
    }
    const std::string unversioned = name.substr(0, name.find(".so")) + ".so";
    if (name.starts_with("libtorch") || name.starts_with("libc10")) {
      return use_list("torch", "symbols/" + name + ".txt");
    }
    const std::string in_sysroot = fmt::format("{}/sysroot/lib64/{}", machine_->triple, name);
    return use_library("manylinux", "lib/" + name) || use_library("base", in_sysroot) ||
           use_library("gcc", in_sysroot) || use_library("torch", "lib/" + name) ||
           use_library("tvm-ffi", "lib/" + name) || use_gcc_library(name) ||
           use_library("cuda-target", "lib/" + unversioned) ||
           std::ranges::any_of(all_devices(), [&](const DeviceTraits& device) {
             return std::ranges::any_of(device.sdk_library_folders, [&](const std::string& folder) {
               return use_library(backend_name(device.backend), folder + "/" + unversioned);
             });
           });
  }

 private:
  // A cross compiler's lib/ holds what its own programs need.
  bool use_gcc_library(const std::string& name) {
    if (*machine_ == build_machine || !layers_.contains("gcc")) {
      return use_library("gcc", "lib/" + name);
    }
    const fs::path releases = fs::path("lib/gcc") / machine_->triple;
    return std::ranges::any_of(folder_entries(layers_.at("gcc") / releases),
                               [&](const fs::path& release) {
                                 return use_library("gcc", releases / release.filename() / name);
                               });
  }

  std::optional<fs::path> find(const std::string& mount, const fs::path& path) const {
    const auto layer = layers_.find(mount);
    if (layer == layers_.end() || !stays_inside(path) ||
        !fs::is_regular_file(layer->second / path)) {
      return std::nullopt;
    }
    return layer->second / path;
  }

  const LayerFolders& layers_;
  const Machine* machine_ = nullptr;
  std::set<std::string, std::less<>> open_;
};

// The libraries that will be there but are not at hand, and the symbols that they may define.
struct Unseen {
  Strings libraries;
  Strings symbols;
  bool of_torch = false;
  bool of_torch_python = false;
  bool of_anything = false;
  std::optional<RocmTorch> rocm_torch;

  bool may_define(const std::string& symbol) const {
    return of_anything || (of_torch && is_torch_symbol(symbol)) || contains(symbols, symbol) ||
           (rocm_torch && rocm_torch->may_define(symbol)) ||
           (of_torch_python &&
            match(
                symbol,
                "(_Z[0-9]+)?THC?P.*|_Z(T[VIS])?NK?(5torch|8pybind11).*|.*(7_object|8pybind11).*"));
  }
};

Unseen resolve(Resolver& resolver, Strings needed, Framework framework,
               const std::vector<VendorLibrary>& vendors, const LayerFolders& layers) {
  if (built_against(framework) == Framework::torch) {
    // The loader also searches what those libraries need in turn.
    append_missing(needed, {"libc10.so", "libtorch_cpu.so", "libc.so.6", "libm.so.6", "libdl.so.2",
                            "libpthread.so.0", "librt.so.1", "libstdc++.so.6", "libgcc_s.so.1"});
    // Before Torch 2.10 its name there differs from wheel to wheel, so a variant must not name it.
    if (resolver.machine().elf_machine == EM_AARCH64) {
      append_missing(needed, {"libgomp.so.1"});
    }
  }
  for (const VendorLibrary& vendor : vendors) {
    if (contains(needed, vendor.loaded_by) &&
        std::ranges::none_of(needed, [&](const auto& name) { return vendor.is_named(name); }) &&
        !vendor.declared(resolver.unresolved(), layers).empty()) {
      needed.push_back(vendor.file);
    }
  }
  append_missing(needed, {std::string(resolver.machine().loader)});
  Unseen unseen;
  for (const std::string& name : needed) {
    if (resolver.use_needed(name)) {
      continue;
    }
    unseen.libraries.push_back(name);
    const auto vendor =
        std::ranges::find_if(vendors, [&](const auto& v) { return v.is_named(name); });
    if (vendor != vendors.end()) {
      append(unseen.symbols, vendor->declared(resolver.unresolved(), layers));
    } else if (name == torch_python) {
      unseen.of_torch_python = true;
    } else if (name == "libtorch_hip.so" || name == "libc10_hip.so") {
      unseen.rocm_torch =
          unseen.rocm_torch.or_else([&] { return std::optional(RocmTorch(layers)); });
    } else {
      (name.starts_with("libtorch") || name.starts_with("libc10") ? unseen.of_torch
                                                                  : unseen.of_anything) = true;
    }
  }
  return unseen;
}

std::string why_undefined(const std::string& symbol, const std::vector<VendorLibrary>& vendors,
                          const Strings& needed, const LayerFolders& layers) {
  for (const VendorLibrary& vendor : vendors) {
    if (std::ranges::none_of(needed, [&](const auto& name) { return vendor.is_named(name); }) &&
        !vendor.declared({symbol}, layers).empty()) {
      return fmt::format("calls {}, but is not linked with {}", demangled(symbol), vendor.file);
    }
  }
  return fmt::format("nothing that it loads with defines {}{}", demangled(symbol),
                     symbol.starts_with("__kmpc_") ? fmt::format(": {}", openmp_advice) : "");
}

}  // namespace

Findings check_needed_libraries(const ElfFile& library, Framework framework, Backend backend,
                                const Strings& shipped) {
  const Node table = library_table();
  Strings allowed = table.texts_at("system");
  append(allowed, table.require("framework").texts_at(framework_name(framework)));
  append(allowed, table.require("backend").texts_at(backend_name(backend)));
  for (const VendorLibrary& vendor : vendor_libraries(backend)) {
    append(allowed, {vendor.file, vendor.file + ".*"});
  }
  Findings findings;
  for (const std::string& name : library.needed_libraries()) {
    if (!contains(shipped, name) &&
        std::ranges::none_of(allowed, [&](const auto& glob) { return glob_matches(glob, name); })) {
      findings.push_back(
          {.check = "needed-library",
           .message = fmt::format("needs {}, which a user's machine may lack", name)});
    }
  }
  return findings;
}

Findings check_symbols(const ElfFile& library, Framework framework, Backend backend,
                       const LayerFolders& layers, bool sanitized) {
  Resolver resolver(library, layers);
  const Strings needed = library.needed_libraries();
  const std::vector<VendorLibrary> vendors = vendor_libraries(backend);
  const Unseen unseen = resolve(resolver, needed, framework, vendors, layers);
  Findings findings;
  Strings unverified;
  for (const std::string& symbol : resolver.unresolved()) {
    if ((sanitized && match(symbol, "__(asan|ubsan|sanitizer)_.*")) ||
        (unseen.rocm_torch && unseen.rocm_torch->defines(symbol))) {
      continue;
    }
    if (unseen.may_define(symbol)) {
      unverified.push_back(demangled(symbol));
    } else {
      findings.push_back(
          {.check = "undefined-symbol", .message = why_undefined(symbol, vendors, needed, layers)});
    }
  }
  if (!unverified.empty()) {
    findings.push_back(
        {.check = "unverified-symbol",
         .severity = Severity::note,
         .message = fmt::format(
             "{}, such as {}, could not be looked up without {}",
             count_of(unverified.size(), "symbol"), unverified.front(),
             layers.empty() ? "the variant's toolchain" : join(unseen.libraries, ", "))});
  }
  return findings;
}

}  // namespace kbuild
