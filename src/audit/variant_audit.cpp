#include "audit/variant_audit.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "audit/abi.hpp"
#include "audit/built_tree.hpp"
#include "audit/coverage.hpp"
#include "audit/loading.hpp"
#include "audit/registrations.hpp"
#include "tree/metadata.hpp"
#include "tree/provenance.hpp"
#include "tree/zip_layout.hpp"
#include "variant/variant_name.hpp"

namespace kbuild {
namespace {

bool is_extension_variant(const std::string& variant) {
  return VariantName::parse(variant).value_or(VariantName{}).is_extension;
}

Findings check_digest(const Json& metadata, const FileSet& files) {
  const Json digest = metadata.value("digest", Json());
  if (!digest.is_object() || digest.value("algorithm", Json()) != "sha256") {
    return {{.check = "digest",
             .severity = Severity::warning,
             .message = "has no SHA-256 digest of the variant's files",
             .file = std::string(metadata_file)}};
  }
  Findings findings;
  const Json actual = digest_field(files).at("files");
  const Json recorded = digest.value("files", Json::object());
  for (const auto& [path, hash] : actual.items()) {
    if (!recorded.contains(path) || recorded.at(path) != hash) {
      findings.push_back({.check = "digest",
                          .message = recorded.contains(path) ? "differs from the metadata's digest"
                                                             : "is not in the metadata's digest",
                          .file = path});
    }
  }
  for (const auto& [path, hash] : recorded.items()) {
    if (!actual.contains(path)) {
      findings.push_back(
          {.check = "digest", .message = "is in the metadata's digest, but missing", .file = path});
    }
  }
  return findings;
}

Findings check_declared_archs(const Json& metadata, const GpuArchs& held) {
  GpuArchs declared;
  for (const Json& name : metadata.at("backend").value("archs", Json::array())) {
    if (const auto arch = GpuArch::parse(name.is_string() ? name.get<std::string>() : "")) {
      declared.push_back(*arch);
    }
  }
  const Strings said = metadata_archs(normalized(declared));
  const Strings found = metadata_archs(normalized(held));
  if (said == found) {
    return {};
  }
  const auto listed = [](const Strings& names) {
    return names.empty() ? "none" : join(names, " ");
  };
  return {
      {.check = "architectures",
       // The key is optional, and without it the client promises nothing.
       .severity = metadata.at("backend").contains("archs") ? Severity::error : Severity::warning,
       .message = fmt::format("lists the architectures {}, but the library holds {}", listed(said),
                              listed(found)),
       .file = std::string(metadata_file)}};
}

Findings check_even_coverage(const DeviceImages& images) {
  Strings partly;
  for (const GpuSupport& gpu : supported_gpus(images)) {
    if (gpu.support == Support::partial) {
      partly.push_back(gpu.gpu.text());
    }
  }
  if (partly.empty()) {
    return {};
  }
  return {{.check = "uneven-architectures",
           .severity = Severity::warning,
           .message = fmt::format("it loads on {}, but only some of its kernels can run there",
                                  join(partly, ", "))}};
}

std::string text_of(const FileSet& files, const std::string& path) {
  return files.contains(path) ? files.at(path).read() : "";
}

// Without such a line, the package may open the library in another way, or not at all.
bool imports_module(const FileSet& package, const std::string& name) {
  const auto is_import = [&](const std::string& line) {
    // The second form is a line of a list in parentheses.
    return line.contains(name) &&
           contains(split(line.substr(0, line.find('#')), " \t.,()"), name) &&
           (match(line, "[ \t]*(from|import)[ .].*") ||
            match(line, "[ \t]+[[:alnum:]_]+( as [[:alnum:]_]+)?,"));
  };
  return std::ranges::any_of(package, [&](const auto& file) {
    return file.first.ends_with(".py") && file.first != "_ops.py" &&
           std::ranges::any_of(split(file.second.read(), "\r\n"), is_import);
  });
}

// A damaged archive is reported with the layout.
FileSet package_in(const FileSet& files, const Json& metadata) {
  try {
    return unzipped(files, metadata);
  } catch (const Error&) {
    return files;
  }
}

class LibraryAudit {
 public:
  LibraryAudit(const std::string& variant, const Json& metadata, const FileSet& files,
               const std::optional<LayerFolders>& layers)
      : framework_(framework_of(variant)),
        backend_(backend_name.parse(metadata.at("backend").at("type").get<std::string>())
                     .value_or(Backend::cpu)),
        policy_(manylinux_policy, VariantName::parse(variant).value_or(VariantName{}).python,
                stable_abi_of(variant)),
        layers_(layers),
        platform_(VariantName::parse(variant).value_or(VariantName{}).platform),
        package_(package_in(files, metadata)),
        modules_(extension_modules(metadata)),
        sanitized_(value_at(metadata, sanitize_field) == true) {
    for (const auto& [path, blob] : files) {
      shipped_.push_back(fs::path(path).filename());
    }
  }

  Findings check(const fs::path& path, const Blob& blob) {
    const ElfFile library(blob);
    Findings findings = policy_.violations(library);
    if (framework_ == Framework::torch_extension) {
      std::erase_if(findings, [](const Finding& finding) { return finding.check == "python-abi"; });
    }
    append(findings, check_needed_libraries(library, framework_, backend_, shipped_));
    if (layers_) {
      append(findings, check_symbols(library, framework_, backend_, *layers_, sanitized_));
    }
    append(findings, modules_.empty() ? check_loading(library, path) : check_module(library, path));
    const DeviceImages images = read_images(library);
    append(archs_, archs_of(images));
    append(findings, check_even_coverage(images));
    return findings;
  }

  const GpuArchs& archs() const { return archs_; }

 private:
  Findings check_loading(const ElfFile& library, const fs::path& path) const {
    const std::string module = path.string().substr(0, path.string().find('.'));
    const bool is_extension =
        !module.empty() && !path.has_parent_path() && text_of(package_, "_ops.py").contains(module);
    Findings findings = check_loader(library, path, platform_, package_);
    if (is_extension && framework_ == Framework::torch) {
      append(findings, check_module_init(library, module));
      append(findings, check_registrations(library, module));
    }
    if (!findings.empty() && !(is_extension && imports_module(package_, "_ops"))) {
      for (Finding& finding : findings) {
        finding.severity = Severity::warning;
      }
    }
    return findings;
  }

  // One without any PyInit_ function is for torch.ops.load_library.
  Findings check_module(const ElfFile& library, const fs::path& path) const {
    Findings findings = check_loader(library, path, platform_, package_);
    for (const auto& [name, file] : modules_) {
      if (file == path && std::ranges::any_of(library.exported_symbols(), [](const auto& symbol) {
            return symbol.starts_with("PyInit_");
          })) {
        const std::string last = name.substr(name.rfind('.') + 1);
        for (Finding finding : check_module_init(library, last)) {
          finding.check = "module-name";
          finding.severity = imports_module(package_, last) ? Severity::error : Severity::warning;
          findings.push_back(finding);
        }
      }
    }
    return findings;
  }

  Framework framework_;
  Backend backend_;
  AbiPolicy policy_;
  const std::optional<LayerFolders>& layers_;
  std::string platform_;
  FileSet package_;
  std::map<std::string, std::string> modules_;
  bool sanitized_;
  Strings shipped_;
  GpuArchs archs_;
};

Findings check_libraries(const std::string& variant, const Json& metadata, const FileSet& files,
                         const std::optional<LayerFolders>& layers) {
  LibraryAudit audit(variant, metadata, files, layers);
  Findings findings;
  bool has_library = false;
  for (const auto& [path, blob] : files) {
    if (!path.ends_with(".so") &&
        !(is_extension_variant(variant) && is_shared_library_name(path))) {
      continue;
    }
    has_library = true;
    Findings own;
    try {
      own = audit.check(path, blob);
    } catch (const Error& error) {
      own = {{.check = "metadata", .message = fmt::format("is damaged: {}", error.what())}};
    }
    for (Finding& finding : own) {
      finding.file = path;
    }
    append(findings, own);
  }
  if (!has_library) {
    return {{.check = "metadata", .message = "is named as a compiled variant, but has no library"}};
  }
  append(findings, check_declared_archs(metadata, audit.archs()));
  return findings;
}

Findings check_layout(const FileSet& files, const Json& metadata) {
  try {
    const FileSet package = unzipped(files, metadata);
    const std::string module = replace_all(metadata.at("name").get<std::string>(), "-", "_");
    if (package.contains("__init__.py") ||
        (package.contains(module + "/__init__.py") && !archive_of(metadata))) {
      return {};
    }
    return {{.check = "layout", .message = "has no __init__.py"}};
  } catch (const Error& error) {
    return {{.check = "metadata", .message = error.what()}};
  }
}

Findings check_files(const fs::path& folder, const FileSet& files,
                     const std::optional<LayerFolders>& layers) {
  const std::string variant = variant_name_of(folder, files);
  Json metadata;
  try {
    const auto file = files.find(std::string(metadata_file));
    metadata = parse_metadata(file == files.end() ? "" : file->second.read(), "it");
  } catch (const Error& error) {
    return {{.check = "metadata", .message = error.what(), .file = std::string(metadata_file)}};
  }
  Findings findings = check_digest(metadata, files);
  if (!variant.starts_with("library-") && !is_extension_variant(variant)) {
    append(findings, check_layout(files, metadata));
  }
  if (variant.ends_with("-linux")) {
    append(findings, check_libraries(variant, metadata, files, layers));
  }
  return findings;
}

}  // namespace

// An SDK, like a plain library, is loaded with no framework.
Framework framework_of(const std::string& variant) {
  if (is_extension_variant(variant)) {
    return Framework::torch_extension;
  }
  if (variant.starts_with("tvm-ffi")) {
    return Framework::tvm_ffi;
  }
  return variant.starts_with("torch") ? Framework::torch : Framework::library;
}

std::optional<Version> stable_abi_of(const std::string& variant) {
  const auto name = VariantName::parse(variant);
  return name && name->kind == VariantName::Kind::stable_abi ? name->version : std::nullopt;
}

std::string variant_name_of(const fs::path& folder, const FileSet& files) {
  const std::string name = folder.filename();
  const std::string target =
      VariantName::parse(name) ? "" : read_provenance(files).value_or(Provenance{}).target;
  return target.empty() ? name : target;
}

Findings audit_variant(const fs::path& folder, const FileSet& files,
                       const std::optional<LayerFolders>& layers) {
  Findings findings = check_files(folder, files, layers);
  for (Finding& finding : findings) {
    finding.folder = folder;
  }
  const auto provenance = read_provenance(files);
  return provenance ? without_ignored(std::move(findings), provenance->ignored) : findings;
}

}  // namespace kbuild
