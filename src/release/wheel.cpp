#include "release/wheel.hpp"

#include <fmt/format.h>

#include "audit/abi.hpp"
#include "audit/variant_audit.hpp"
#include "platform/machine.hpp"
#include "release/import_hooks.hpp"
#include "spec/extension.hpp"
#include "spec/licenses.hpp"
#include "support/archive_writer.hpp"
#include "support/resources.hpp"
#include "tree/library_depends.hpp"
#include "tree/metadata.hpp"
#include "tree/provenance.hpp"
#include "tree/sbom.hpp"
#include "tree/zip_layout.hpp"

namespace kbuild {
namespace {

using Kind = VariantName::Kind;

// Read from the libraries, since a project can switch the audit's checks off, and a Python-only one
// can ship a library of its own.
std::string platform_tag_of(const BuiltVariant& variant, const VariantName& name) {
  const AbiPolicy policy(manylinux_policy, oldest_python(), std::nullopt);
  Strings shipped;
  for (const fs::path path : keys_of(variant.files)) {
    shipped.push_back(path.filename());
  }
  const Framework framework = framework_of(variant.folder.filename());
  const Backend backend = backend_name.parse(name.backend).value_or(Backend::cpu);
  std::string platform = name.platform;
  bool is_manylinux = true;
  for (const auto& [path, blob] : variant.files) {
    if (!is_shared_library_name(path) || !blob.read().starts_with(ELFMAG)) {
      continue;
    }
    const ElfFile library(blob);
    const auto* machine = std::ranges::find(machines, library.machine(), &Machine::elf_machine);
    platform = platform.empty() && machine != machines.end() ? machine->name : platform;
    is_manylinux &=
        !std::ranges::contains(policy.violations(library), "manylinux", &Finding::check) &&
        check_needed_libraries(library, framework, backend, shipped).empty();
  }
  return platform.empty() ? "any"
                          : fmt::format("{}_{}", is_manylinux ? manylinux_policy : "linux",
                                        split(platform, "-").front());
}

std::string python_tag_of(const VariantName& name) {
  if (name.is_extension) {
    return fmt::format("cp{0}-cp{0}", name.python.compact());
  }
  if (name.platform.empty() || name.kind == Kind::tvm_ffi || name.kind == Kind::library) {
    return "py3-none";
  }
  return fmt::format("cp{}-abi3{}", name.python.compact(), name.free_threaded ? ".abi3t" : "");
}

std::optional<std::string> framework_requirement(const VariantName& name) {
  switch (name.kind) {
    case Kind::torch:
      return fmt::format("torch=={}.*", name.version->text());
    case Kind::stable_abi:
      return fmt::format("torch>={}", name.version->text());
    case Kind::tvm_ffi:
      return fmt::format("apache-tvm-ffi=={}.*", name.version->text());
    case Kind::python_only:
      return name.framework;
    default:
      return std::nullopt;
  }
}

CoreMetadata describe_kernel(const Json& facts, const VariantName& name,
                             const std::optional<Blob>& card) {
  const std::string kernel = facts.at("name");
  CoreMetadata metadata(kernel, facts.at("version").dump());
  metadata.add("Summary", "The kernel " + kernel);
  metadata.add("License", facts.at("license"));
  for (const auto& [label, key] :
       {std::pair("Upstream", "/upstream"), std::pair("Source", "/source")}) {
    // PyPI takes only addresses on the web.
    if (const Json url = value_at(facts, key);
        url.is_string() && match(url.get<std::string>(), "https?://.*")) {
      metadata.add("Project-URL", fmt::format("{}, {}", label, url.get<std::string>()));
    }
  }
  metadata.add("Requires-Python", ">=" + name.python.text());
  const TextTable on_pypi{{"tvm-ffi", "apache-tvm-ffi"}, {"onednn", "onednn-devel"}};
  for (const Json& entry : facts.at("python-depends")) {
    const std::string depend = entry.is_string() ? entry.get<std::string>() : entry.dump();
    metadata.add("Requires-Dist", on_pypi.contains(depend) ? on_pypi.at(depend) : depend);
  }
  if (!facts.value("kernel-depends", Json::array()).empty()) {
    metadata.add("Requires-Dist", "kernels");
  }
  if (card) {
    metadata.set_description("text/markdown", card->read());
  }
  return metadata;
}

Wheel kernel_wheel(const BuiltVariant& variant, const VariantName& name,
                   const std::optional<Blob>& card) {
  Wheel wheel{.metadata = describe_kernel(variant.metadata, name, card)};
  add_under(wheel.files, replace_all(wheel.metadata.value_of("Name"), "-", "_"),
            importable(variant.files, variant.metadata));
  for (const auto& [path, blob] : variant.files) {
    if (is_license_file(path)) {
      wheel.metadata.add("License-File", path);
      wheel.info.emplace("licenses/" + path, blob);
    }
  }
  return wheel;
}

// Such a variant is laid out as it is installed. Its records move in with the wheel's.
Wheel extension_wheel(const BuiltVariant& variant) {
  Wheel wheel{.metadata = CoreMetadata("")};
  for (const auto& [path, blob] : variant.files) {
    if (const auto inside = match(path, R"([^/]+\.dist-info/(.*))")) {
      wheel.info.emplace(inside->front(), blob);
    } else if (path == metadata_file || path == signature_file || path == provenance_file) {
      wheel.info.emplace("kbuild/" + path, blob);
    } else if (path != sbom_file) {
      wheel.files.emplace(path, blob);
    }
  }
  if (const auto file = wheel.info.extract("METADATA")) {
    wheel.metadata = CoreMetadata(file.mapped().read());
  }
  // These two become a file's name.
  if (wheel.metadata.value_of("Name") != variant.metadata.at("name").get<std::string>() ||
      !match(wheel.metadata.value_of("Version"), "[0-9][.+a-z0-9]*")) {
    throw Error(fmt::format("{} lacks its .dist-info/METADATA", variant.folder.string()),
                {.hint = "build the variant again"});
  }
  return wheel;
}

std::string record_of(const ArchiveMembers& members, const std::string& own_path) {
  std::string text;
  for (const auto& [path, blob] : members) {
    const std::string hash = blob.digest().base64();
    text += fmt::format("\"{}\",sha256={},{}\n", replace_all(path, "\"", "\"\""),
                        replace_all(replace_all(replace_all(hash, "+", "-"), "/", "_"), "=", ""),
                        blob.size());
  }
  return text + own_path + ",,\n";
}

}  // namespace

std::string Wheel::file_name() const {
  return fmt::format("{}-{}-{}.whl", metadata.stem(), python_tag, platform_tag);
}

fs::path Wheel::write_into(const fs::path& folder) const {
  FileSet records = info;
  records.emplace("METADATA", Blob(metadata.text()));
  records.emplace("WHEEL",
                  Blob(fmt::format(
                      "Wheel-Version: 1.0\nGenerator: kbuild {}\nRoot-Is-Purelib: {}\nTag: {}-{}\n",
                      kbuild_version(), platform_tag == "any", python_tag, platform_tag)));
  ArchiveMembers members(files.begin(), files.end());
  for (const auto& [path, blob] : records) {
    members.emplace_back(metadata.folder() + "/" + path, blob);
  }
  const std::string record = metadata.folder() + "/RECORD";
  members.emplace_back(record, Blob(record_of(members, record)));
  fs::path file = folder / file_name();
  write_archive(file, ArchiveFormat::zip, members);
  return file;
}

std::optional<Wheel> bare_wheel(const BuiltVariant& variant, const std::string& version,
                                const std::optional<Blob>& card) {
  const auto name = VariantName::parse(variant.folder.filename());
  if (!name || !(name->platform.empty() || name->platform.ends_with("-linux"))) {
    return std::nullopt;
  }
  Wheel wheel = name->is_extension ? extension_wheel(variant) : kernel_wheel(variant, *name, card);
  // Where PEP 770 has it. Variants of earlier releases, and kernel-builder's, have none.
  if (const auto sbom = variant.files.find(std::string(sbom_file)); sbom != variant.files.end()) {
    wheel.info.insert_or_assign(
        fmt::format("sboms/{}.cdx.json", variant.folder.filename().string()), sbom->second);
  }
  for (const auto& [soname, needed] : library_depends(variant.folder.filename(), variant.files)) {
    append_missing(wheel.metadata.fields, {{"Requires-Dist", needed}});
  }
  wheel.python_tag = python_tag_of(*name);
  wheel.platform_tag = platform_tag_of(variant, *name);
  if (!version.empty()) {
    wheel.metadata.set("Version", version);
  }
  // twine warns of a wheel that has none.
  if (trim(wheel.metadata.description).empty()) {
    wheel.metadata.set_description("text/plain", wheel.metadata.value_of("Name") + '\n');
  }
  return wheel;
}

std::optional<Wheel> variant_wheel(const BuiltVariant& variant, const std::string& version,
                                   const std::optional<Blob>& card) {
  std::optional<Wheel> wheel = bare_wheel(variant, version, card);
  if (!wheel) {
    return std::nullopt;
  }
  const std::string folder = variant.folder.filename();
  const VariantName name = VariantName::parse(folder).value();
  Strings local = split(folder.substr(0, folder.size() - name.platform.size()), "-");
  if (name.is_extension) {
    local.pop_back();  // The tag names the Python.
  }
  CoreMetadata& metadata = wheel->metadata;
  const std::string own = metadata.value_of("Version");
  metadata.set("Version", own + (own.contains('+') ? "." : "+") + join(local, "."));
  if (const auto requirement = framework_requirement(name)) {
    metadata.fields.emplace(metadata.fields.begin() + 3, "Requires-Dist", *requirement);
  }
  if (name.kind == Kind::torch || name.kind == Kind::stable_abi) {
    add_torch_guards(variant, *wheel);
  }
  return wheel;
}

void require_wheel_version(const std::string& version) {
  if (!is_public_version(version)) {
    throw UsageError(fmt::format("'{}' cannot be a wheel's version", version),
                     {.hint = "write it like 1.2.0 or 1.2.0rc1"});
  }
}

}  // namespace kbuild
