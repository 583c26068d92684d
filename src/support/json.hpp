#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>

namespace kbuild {

// Keeps keys in the order written.
using Json = nlohmann::ordered_json;

inline Json or_null(const std::optional<std::string>& text) { return text ? Json(*text) : Json(); }

// Indented, with a final newline. Bytes that are not UTF-8 become U+FFFD.
inline std::string to_text(const Json& value) {
  return value.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace kbuild
