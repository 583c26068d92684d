#include "store/record.hpp"

#include <fmt/format.h>

#include "support/digest.hpp"
#include "support/error.hpp"

namespace kbuild {
namespace {

std::string header_for(std::string_view body) {
  return fmt::format("kbuild-record 1 {}\n", Digest::of(body).hex());
}

}  // namespace

std::string sealed(std::string_view body) { return header_for(body).append(body); }

std::optional<std::string_view> unsealed(std::string_view bytes) {
  const std::string_view body = bytes.substr(bytes.find('\n') + 1);
  return bytes.starts_with(header_for(body)) ? std::optional(body) : std::nullopt;
}

void write_record(const fs::path& path, const Json& value) {
  write_file_atomically(path, sealed(to_text(value)));
}

std::optional<Json> read_record(const fs::path& path) {
  const std::string bytes = read_file_or_empty(path);
  Json value = Json::parse(unsealed(bytes).value_or(""), nullptr, false);
  return value.is_discarded() ? std::nullopt : std::optional<Json>(std::in_place, std::move(value));
}

}  // namespace kbuild
