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

void write_record(const fs::path& path, const Json& value) {
  const std::string body = to_text(value);
  write_file_atomically(path, header_for(body) + body);
}

std::optional<Json> read_record(const fs::path& path) {
  std::string bytes;
  try {
    bytes = read_file(path);
  } catch (const Error&) {
    return std::nullopt;
  }
  const std::string_view body = std::string_view(bytes).substr(bytes.find('\n') + 1);
  if (!bytes.starts_with(header_for(body))) {
    return std::nullopt;
  }
  Json value = Json::parse(body, nullptr, false);
  if (value.is_discarded()) {
    return std::nullopt;
  }
  return value;
}

}  // namespace kbuild
