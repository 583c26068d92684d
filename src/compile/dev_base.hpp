#pragma once

#include "lean/outline.hpp"
#include "lean/selection.hpp"
#include "support/blob.hpp"

namespace kbuild {

// A pass's imports, less what its text did not need.
struct PrunedImports {
  Blob text = Blob("");
  Blob awaited = Blob("");  // A line for each word with which the text would need more.
};

// What is known of one pass, for the host or for a GPU, from earlier --dev compiles.
struct PassBase {
  // These come from the last real run of the preprocessor; see lean/replay.hpp.
  FileSet stand_ins;
  Blob imports = Blob("");
  std::string import_history;  // A hash.
  std::size_t first_free = 0;  // The first piece of the project's text with no import's after it.
  std::string macro_in_pragma;

  std::map<Purpose, PrunedImports> pruned;

  std::string outline;    // Of the host code that the rest is for.
  HostFacts facts;        // A device pass has the default ones.
  Strings kernels;        // What that code instantiates.
  bool has_unit = false;  // A device unit gave the same code.
  Strings warnings;       // Those of the last pass with the host code, without their numbers.

  // What the host's object registers of this pass's image.
  Strings registered_kernels;
  Strings registered_variables;
};

// What a --dev compile of a GPU source leaves in the cache for the next. Only the kbuild that wrote
// it can find it.
struct DevBase {
  std::vector<PassBase> passes;  // The host's is the last.
  Blob host_object = Blob("");
  std::map<std::string, std::string> frozen;  // The digests of read files that no replay reads.

  FileSet to_files() const;
  static DevBase from_files(const FileSet& files);
};

}  // namespace kbuild
