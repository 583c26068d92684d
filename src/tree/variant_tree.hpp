#pragma once

#include <optional>

#include "tree/provenance.hpp"

namespace kbuild {

// The files of one variant's folder, in memory.
struct VariantTree {
  FileSet files;
  std::string id;
  Strings archs;  // As in the metadata.
};

struct FinishedJob {
  const Job* job = nullptr;
  std::optional<Blob> library;
};

// From all the jobs of one variant.
VariantTree assemble_variant(const Project& project, const std::vector<FinishedJob>& parts,
                             const BuildIdentity& identity);

}  // namespace kbuild
