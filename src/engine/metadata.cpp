#include "engine/metadata.hpp"

#include <set>

#include "support/text.hpp"

namespace kbuild {

Strings metadata_archs(const GpuArchs& archs) {
  std::set<std::string> names;
  for (const GpuArch& arch : archs) {
    names.insert(arch.backend() == Backend::rocm ? arch.processor() : arch.text());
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

FileSet read_variant_folder(const fs::path& folder) {
  FileSet files;
  for (const std::string& path : list_files(folder)) {
    if (!path.ends_with(".pyc") && !contains(split(path, "/"), "__pycache__") &&
        fs::is_regular_file(folder / path)) {
      files.emplace(path, Blob(Digest::of_file(folder / path), folder / path));
    }
  }
  return files;
}

}  // namespace kbuild
