#include "audit/difference.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "backend/backend.hpp"
#include "tree/metadata.hpp"
#include "tree/provenance.hpp"

namespace kbuild {
namespace {

using Parts = std::map<std::string, std::string>;

Strings differing_keys(const Parts& first, const Parts& second) {
  Parts unmatched;
  std::ranges::set_symmetric_difference(first, second, std::inserter(unmatched, unmatched.end()));
  return keys_of(unmatched);
}

Parts sections_of(const ElfFile& library) {
  Parts parts;
  for (const Section& section : library.sections()) {
    parts[section.name] += Digest::of(section.bytes).hex() + std::to_string(section.size);
  }
  return parts;
}

Parts images_of(const ElfFile& library) {
  Parts parts;
  for (const DeviceImage& image : read_images(library)) {
    parts[image.arch.text()] += Digest::of(image.stored).hex();
  }
  return parts;
}

void compare_libraries(const Blob& original, const Blob& rebuilt, FileDifference& difference) {
  try {
    const ElfFile first(original);
    const ElfFile second(rebuilt);
    difference.sections = differing_keys(sections_of(first), sections_of(second));
    difference.archs = differing_keys(images_of(first), images_of(second));
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): too damaged to say more than "changed"
  }
}

// A library's name holds the ops id, so changed inputs rename it.
void pair_libraries(const FileSet& original, FileSet& rebuilt) {
  const auto unpaired = [](const FileSet& files, const FileSet& others) {
    return std::ranges::find_if(files, [&](const auto& file) {
      return file.first.ends_with(".so") && !others.contains(file.first);
    });
  };
  const auto first = unpaired(original, rebuilt);
  const auto second = unpaired(rebuilt, original);
  if (first != original.end() && second != rebuilt.end()) {
    rebuilt.emplace(first->first, rebuilt.extract(second).mapped());
  }
}

}  // namespace

VariantDifference compare_variants(FileSet original, FileSet rebuilt) {
  original.erase(std::string(signature_file));
  VariantDifference difference;
  const auto first = read_provenance(original);
  const auto second = read_provenance(rebuilt);
  if (first && second) {
    difference.inputs = differing_keys(first->inputs, second->inputs);
  }
  if (!difference.inputs.empty()) {
    pair_libraries(original, rebuilt);
  }
  for (const auto& [path, blob] : rebuilt) {
    const auto counterpart = original.find(path);
    if (counterpart == original.end()) {
      difference.files.push_back({.file = path, .kind = "missing"});
    } else if (counterpart->second.digest() != blob.digest()) {
      difference.files.push_back({.file = path, .kind = "changed"});
      if (path.ends_with(".so")) {
        compare_libraries(counterpart->second, blob, difference.files.back());
      }
    }
  }
  for (const auto& [path, blob] : original) {
    if (!rebuilt.contains(path)) {
      difference.files.push_back({.file = path, .kind = "extra"});
    }
  }
  return difference;
}

}  // namespace kbuild
