#pragma once

#include "support/blob.hpp"
#include "support/json.hpp"

namespace kbuild {

// In the zip layout, a variant's Python package is in <id>.zip. Shared libraries stay beside it,
// where the loader can open them.
FileSet zipped(FileSet package, const std::string& ops_id);

// The archive's name, if the metadata says that the variant has one.
std::optional<std::string> archive_of(const Json& metadata);

// A variant's files, whatever its layout, as they would be in the plain one.
FileSet unzipped(FileSet files, const Json& metadata);

// With an __init__.py if the variant needs one to be imported without the client.
FileSet importable(FileSet files, const Json& metadata);

}  // namespace kbuild
