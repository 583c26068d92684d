#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

namespace kbuild {

// Bytes, from a text like "512M" or "1.5G". Throws a UsageError that names `option`.
std::uint64_t parse_size(std::string_view text, std::string_view option);

// From a text like "12h" or "30d". Throws a UsageError that names `option`.
std::chrono::seconds parse_age(std::string_view text, std::string_view option);

// "40 s", "12 min", "3 h 5 min".
std::string format_duration(double seconds);

}  // namespace kbuild
