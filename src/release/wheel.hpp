#pragma once

#include "generate/core_metadata.hpp"
#include "release/release_tree.hpp"
#include "variant/variant_name.hpp"

namespace kbuild {

// A wheel, in memory.
struct Wheel {
  CoreMetadata metadata;
  std::string python_tag;  // With the ABI: "cp39-abi3".
  std::string platform_tag;
  FileSet files;
  FileSet info;  // Its .dist-info folder, but for METADATA, WHEEL and RECORD.

  std::string file_name() const;
  fs::path write_into(const fs::path& folder) const;
};

// The variant with nothing added, and no requirement on its framework. An empty `version` means the
// project's. Nothing if no tag fits the variant.
std::optional<Wheel> bare_wheel(const BuiltVariant& variant, const std::string& version,
                                const std::optional<Blob>& card);

// The same for an index of the author's own: it names the variant in its version, requires that
// Torch, and checks it on import.
std::optional<Wheel> variant_wheel(const BuiltVariant& variant, const std::string& version,
                                   const std::optional<Blob>& card);

// Throws UsageError unless this is a normal public version, as PEP 440 has them.
void require_wheel_version(const std::string& version);

}  // namespace kbuild
