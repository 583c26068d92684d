#pragma once

#include <optional>

#include "tree/provenance.hpp"

namespace kbuild {

// The files of one variant's folder, in memory.
struct VariantTree {
  FileSet files;
  Strings archs;  // As in the metadata.
};

VariantTree assemble_variant(const Project& project, const Job& job,
                             const std::optional<Blob>& library, const BuildIdentity& identity);

}  // namespace kbuild
