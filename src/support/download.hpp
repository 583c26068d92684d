#pragma once

#include <cstdint>
#include <functional>
#include <stop_token>
#include <string>

#include "support/files.hpp"
#include "support/process.hpp"

namespace kbuild {

// Saves an http, https or file URL, going on from where a broken transfer stopped. Honours the
// usual proxy and certificate variables.
void download(const std::string& url, const fs::path& file, const Environment& environment,
              const std::stop_token& stop, const std::function<void(std::uint64_t)>& on_progress);

// The host's trusted certificates, which hold a company's own, unlike those built into a library.
std::optional<std::string> certificate_bundle(const Environment& environment,
                                              const char* own_variable);

// The URL without a user name and password, for messages.
std::string without_credentials(const std::string& url);

}  // namespace kbuild
