#include "release/wheel.hpp"

#include <fmt/format.h>

#include "audit/abi.hpp"
#include "support/archive_writer.hpp"
#include "support/encoding.hpp"
#include "support/resources.hpp"
#include "tree/zip_layout.hpp"
#include "variant/variant_name.hpp"

namespace kbuild {
namespace {

using Kind = VariantName::Kind;

// Read from the libraries, since a project can switch the audit's check off.
bool is_manylinux(const FileSet& files) {
  const AbiPolicy policy(manylinux_policy, oldest_python(), std::nullopt);
  return std::ranges::none_of(files, [&](const auto& file) {
    return file.first.ends_with(".so") &&
           std::ranges::contains(policy.violations(ElfFile(file.second)), "manylinux",
                                 &Finding::check);
  });
}

std::optional<std::string> tag_of(const VariantName& name, const FileSet& files) {
  if (name.platform.empty()) {
    return "py3-none-any";
  }
  if (!name.platform.ends_with("-linux")) {
    return std::nullopt;
  }
  const bool is_extension = name.kind != Kind::tvm_ffi && name.kind != Kind::library;
  const std::string extension =
      fmt::format("cp{}-abi3{}", name.python.compact(), name.free_threaded ? ".abi3t" : "");
  return fmt::format("{}-{}_{}", is_extension ? extension : "py3-none",
                     is_manylinux(files) ? manylinux_policy : "linux",
                     split(name.platform, "-").front());
}

Strings requirements_of(const VariantName& name, const Json& metadata) {
  Strings requirements;
  if (name.kind == Kind::torch) {
    requirements = {fmt::format("torch=={}.*", name.version->text())};
  } else if (name.kind == Kind::stable_abi) {
    requirements = {fmt::format("torch>={}", name.version->text())};
  } else if (name.kind == Kind::tvm_ffi) {
    requirements = {fmt::format("apache-tvm-ffi=={}.*", name.version->text())};
  } else if (name.kind == Kind::python_only) {
    requirements = {name.framework};
  }
  const std::map<std::string, std::string> on_pypi{{"tvm-ffi", "apache-tvm-ffi"},
                                                   {"onednn", "onednn-devel"}};
  for (const Json& entry : metadata.at("python-depends")) {
    const std::string depend = entry.is_string() ? entry.get<std::string>() : entry.dump();
    requirements.push_back(on_pypi.contains(depend) ? on_pypi.at(depend) : depend);
  }
  if (!metadata.value("kernel-depends", Json::array()).empty()) {
    requirements.emplace_back("kernels");
  }
  return requirements;
}

std::string field(std::string_view name, const std::string& value) {
  return fmt::format("{}: {}\n", name, join(split(value, "\r\n"), " "));
}

std::string describe(const BuiltVariant& variant, const VariantName& name,
                     const std::string& version, const std::optional<Blob>& card) {
  const Json& metadata = variant.metadata;
  std::string text = field("Metadata-Version", "2.1") + field("Name", metadata.at("name")) +
                     field("Version", version) +
                     field("Summary", "The variant " + variant.folder.filename().string()) +
                     field("License", metadata.at("license")) +
                     field("Requires-Python", ">=" + name.python.text());
  for (const std::string& requirement : requirements_of(name, metadata)) {
    text += field("Requires-Dist", requirement);
  }
  return card ? text + field("Description-Content-Type", "text/markdown") + '\n' + card->read()
              : text;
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

std::optional<fs::path> write_wheel(const BuiltVariant& variant, const std::string& version,
                                    const std::optional<Blob>& card, const fs::path& folder) {
  const std::string variant_name = variant.folder.filename();
  const auto name = VariantName::parse(variant_name);
  const auto tag = name ? tag_of(*name, variant.files) : std::nullopt;
  if (!tag) {
    return std::nullopt;
  }
  const std::string kernel = variant.metadata.at("name");
  const std::string local = variant_name.substr(0, variant_name.size() - name->platform.size());
  const std::string full_version = version + "+" + join(split(local, "-"), ".");
  const std::string stem = join(split(kernel, "-"), "_") + "-" + full_version;
  const std::string info = stem + ".dist-info/";

  FileSet files;
  add_under(files, replace_all(kernel, "-", "_"), importable(variant.files, variant.metadata));
  ArchiveMembers members(files.begin(), files.end());
  members.emplace_back(info + "METADATA", Blob(describe(variant, *name, full_version, card)));
  members.emplace_back(info + "WHEEL",
                       Blob(field("Wheel-Version", "1.0") +
                            field("Generator", fmt::format("kbuild {}", kbuild_version())) +
                            field("Root-Is-Purelib", tag->ends_with("-any") ? "true" : "false") +
                            field("Tag", *tag)));
  members.emplace_back(info + "RECORD", Blob(record_of(members, info + "RECORD")));
  fs::path file = folder / fmt::format("{}-{}.whl", stem, *tag);
  write_archive(file, ArchiveFormat::zip, members);
  return file;
}

void require_wheel_version(const std::string& version) {
  const std::string pattern =
      replace_all(R"(N(\.N)*((a|b|rc)N)?(\.postN)?(\.devN)?)", "N", "(0|[1-9][0-9]*)");
  if (!match(version, pattern.c_str())) {
    throw UsageError(fmt::format("'{}' cannot be a wheel's version", version),
                     {.hint = "write it like 1.2.0 or 1.2.0rc1"});
  }
}

}  // namespace kbuild
