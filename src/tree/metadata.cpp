#include "tree/metadata.hpp"

#include <set>

#include "platform/device.hpp"
#include "support/error.hpp"
#include "support/text.hpp"

namespace kbuild {
namespace {

constexpr const char* seal_field = "/provenance/kbuild/sha256";

// From the record, since the modes on disk depend on how the tree was copied.
void mark_executables(FileSet& files) {
  const auto file = files.find(std::string(metadata_file));
  const Json metadata = Json::parse(file == files.end() ? "" : file->second.read(), nullptr, false);
  if (!metadata.contains("executables")) {
    return;
  }
  for (const Json& path : metadata.at("executables")) {
    if (const auto found = files.find(path.is_string() ? path.get<std::string>() : "");
        found != files.end()) {
      found->second = found->second.as_executable();
    }
  }
}

}  // namespace

Json value_at(const Json& document, const char* pointer) {
  const Json::json_pointer path(pointer);
  return document.contains(path) ? document.at(path) : Json();
}

Strings metadata_archs(const GpuArchs& archs) {
  std::set<std::string> names;
  for (const GpuArch& arch : archs) {
    names.insert(arch.device().suffix_is_mode ? arch.processor() : arch.text());
  }
  return {names.begin(), names.end()};
}

Json digest_field(const FileSet& files) {
  Json hashes = Json::object();
  for (const auto& [path, blob] : files) {
    if (path != metadata_file && path != signature_file) {
      hashes[path] = blob.digest().base64();
    }
  }
  return {{"algorithm", "sha256"}, {"files", hashes}};
}

std::map<std::string, std::string> digest_files(const Json& metadata) {
  std::map<std::string, std::string> hashes;
  const Json files = value_at(metadata, "/digest/files");
  for (const auto& [path, hash] : files.items()) {
    if (hash.is_string()) {
      hashes[path] = hash;
    }
  }
  return hashes;
}

std::map<std::string, std::string> extension_modules(const Json& metadata) {
  if (metadata.contains("extension") &&
      value_at(metadata, "/extension/format") != extension_format) {
    throw Error("this variant is from a later kbuild", {.hint = "upgrade kbuild"});
  }
  std::map<std::string, std::string> files;
  const Json modules = value_at(metadata, "/extension/modules");
  for (const auto& [name, path] : modules.items()) {
    files[name] = path.is_string() ? path.get<std::string>() : "";
  }
  return files;
}

std::optional<std::string> unreleasable_option(const Json& metadata) {
  if (value_at(metadata, dev_field) == true) {
    return "--dev";
  }
  if (value_at(metadata, sanitize_field) == true) {
    return "--sanitize";
  }
  return std::nullopt;
}

bool names_kbuild_as_builder(const Json& metadata) {
  const Json builder = value_at(metadata, "/provenance/kernel-builder/version");
  return builder.is_string() && builder.get<std::string>().starts_with("kbuild ");
}

Json sealed(Json metadata) {
  Json& seal = metadata[Json::json_pointer(seal_field)];
  seal = "";
  seal = Digest::of(to_text(metadata)).hex();
  return metadata;
}

bool has_broken_seal(const Json& metadata) {
  return !value_at(metadata, seal_field).is_null() && sealed(metadata) != metadata;
}

FileSet read_variant_folder(const fs::path& folder) {
  FileSet files;
  for (const std::string& path : list_files(folder)) {
    if (!path.ends_with(".pyc") && !contains(split(path, "/"), "__pycache__") &&
        fs::is_regular_file(folder / path)) {
      files.emplace(path, Blob(Digest::of_file(folder / path), folder / path));
    }
  }
  mark_executables(files);
  return files;
}

}  // namespace kbuild
