#include "tree/variant_record.hpp"

#include "tree/metadata.hpp"

namespace kbuild {
namespace {

Blob read_if_present(const fs::path& file) {
  return Blob(fs::is_regular_file(file) ? read_file(file) : "");
}

}  // namespace

std::optional<Provenance> read_provenance_in(const fs::path& folder) {
  return read_provenance(
      {{std::string(provenance_file), read_if_present(folder / provenance_file)}});
}

std::optional<WrittenFiles> written_in_variant(const fs::path& folder) {
  if (!fs::is_directory(fs::symlink_status(folder))) {
    return std::nullopt;
  }
  const Blob text = read_if_present(folder / metadata_file);
  const Json metadata = Json::parse(text.read(), nullptr, false);
  const auto provenance = read_provenance_in(folder);
  if (!provenance && !names_kbuild_as_builder(metadata)) {
    return std::nullopt;
  }
  WrittenFiles written;
  // `kbuild hash` takes the user's edits into the digest, but not into the provenance.
  for (const auto& [path, hash] : digest_files(metadata)) {
    if (!provenance || path == provenance_file) {
      written.add(path, hash);
    }
  }
  for (const auto& [path, hash] : provenance.value_or(Provenance{}).subjects) {
    written.add(path, hash);
  }
  if (names_kbuild_as_builder(metadata) && !has_broken_seal(metadata)) {
    written.add(std::string(metadata_file), text.digest().hex());
  }
  return written;
}

WrittenFiles require_replaceable_variant(const fs::path& folder) {
  const auto written = written_in_variant(folder);
  const fs::file_status status = fs::symlink_status(folder);
  if (!written && fs::exists(status) && !(fs::is_directory(status) && fs::is_empty(folder))) {
    throw in_the_way(folder);
  }
  return written.value_or(WrittenFiles{});
}

}  // namespace kbuild
