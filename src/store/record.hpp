#pragma once

#include <optional>

#include "support/files.hpp"
#include "support/json.hpp"

namespace kbuild {

// A record is a JSON value under a header line, "kbuild-record 1 <SHA-256 of the rest>", so that a
// cut or changed file is always noticed.
void write_record(const fs::path& path, const Json& value);

// Nothing if the record is damaged, unreadable or absent.
std::optional<Json> read_record(const fs::path& path);

// The same header around any bytes. Nothing if they are damaged.
std::string sealed(std::string_view body);
std::optional<std::string_view> unsealed(std::string_view bytes);

}  // namespace kbuild
