#include "engine/metadata.hpp"

#include "support/text.hpp"

namespace kbuild {

Json digest_field(const FileSet& files) {
  Json hashes = Json::object();
  for (const auto& [path, blob] : files) {
    if (path != metadata_file && path != std::string(metadata_file) + ".sigstore") {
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
