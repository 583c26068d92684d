#pragma once

#include <cstddef>
#include <cstdint>

namespace kbuild {

// What kbuild refuses to go past, so that no project can exhaust a machine. See docs/safety.md.
inline constexpr std::uint64_t max_document_bytes = 4'000'000;
inline constexpr std::uint64_t max_expanded_bytes = 64'000'000;
inline constexpr std::size_t max_document_values = 200'000;
inline constexpr std::size_t max_document_depth = 32;
inline constexpr std::size_t max_yaml_documents = 100;
inline constexpr std::size_t max_project_files = 50'000;
inline constexpr std::uint64_t max_project_bytes = 1'000'000'000;
inline constexpr std::size_t max_folder_links = 100;
inline constexpr std::size_t max_archive_files = 500'000;
inline constexpr std::uint64_t max_archive_bytes = 20'000'000'000;

}  // namespace kbuild
