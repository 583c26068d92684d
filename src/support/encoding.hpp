#pragma once

#include <string>
#include <string_view>

#include "support/blob.hpp"

namespace kbuild {

std::string base64(std::string_view bytes);

// As one segment of a URL's path, or one value of its query.
std::string percent_encoded(std::string_view text);

// Whether git gives these bytes this object id, in a SHA-1 or a SHA-256 repository.
bool has_git_id(const Blob& blob, std::string_view id);

}  // namespace kbuild
