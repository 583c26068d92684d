#include "store/remote_record.hpp"

#include "support/bytes.hpp"

namespace kbuild {
namespace {

// Each is a field's number times 8, plus 2 for bytes or 0 for an integer.
constexpr std::uint64_t result_file = (2 * 8) + 2;
constexpr std::uint64_t result_stdout = (5 * 8) + 2;
constexpr std::uint64_t result_stderr = (7 * 8) + 2;
constexpr std::uint64_t file_path = (1 * 8) + 2;
constexpr std::uint64_t file_digest = (2 * 8) + 2;
constexpr std::uint64_t digest_hash = (1 * 8) + 2;
constexpr std::uint64_t digest_size = std::uint64_t{2} * 8;

std::string varint(std::uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7U) {
    bytes += static_cast<char>(value | 0x80U);
  }
  return bytes + static_cast<char>(value);
}

std::string bytes_field(std::uint64_t tag, const std::string& bytes) {
  return varint(tag) + varint(bytes.size()) + bytes;
}

std::uint64_t take_varint(std::string_view& bytes) {
  std::uint64_t value = 0;
  for (unsigned shift = 0; shift < 64; shift += 7) {
    const std::uint64_t byte = field<std::uint8_t>(bytes, 0);
    bytes.remove_prefix(1);
    value |= (byte & 0x7FU) << shift;
    if (byte < 0x80) {
      return value;
    }
  }
  throw Error("a number in the message has no end");
}

struct Field {
  std::uint64_t tag = 0;
  std::uint64_t number = 0;
  std::string_view bytes;
};

std::vector<Field> fields_of(std::string_view message) {
  std::vector<Field> fields;
  while (!message.empty()) {
    Field next{.tag = take_varint(message), .number = take_varint(message)};
    if (next.tag % 8 == 2) {
      next.bytes = slice(message, 0, next.number);
      message.remove_prefix(next.bytes.size());
    } else if (next.tag % 8 != 0) {
      throw Error("the message has a kind of field that ActionResult lacks");
    }
    fields.push_back(next);
  }
  return fields;
}

Field last_field(std::string_view message, std::uint64_t tag) {
  Field found;
  for (const Field& candidate : fields_of(message)) {
    found = candidate.tag == tag ? candidate : found;
  }
  return found;
}

}  // namespace

std::string encode_action_result(const RemoteResult& result) {
  std::string message;
  for (const RemoteResult::File& file : result.files) {
    const std::string digest =
        bytes_field(digest_hash, file.digest.hex()) + varint(digest_size) + varint(file.size);
    message += bytes_field(result_file,
                           bytes_field(file_path, file.path) + bytes_field(file_digest, digest));
  }
  // The seal comes last, so that no cut leaves a whole record.
  return message + bytes_field(result_stderr, result.standard_error) +
         bytes_field(result_stdout, result.standard_output);
}

RemoteResult decode_action_result(std::string_view bytes) {
  RemoteResult result{.standard_output = std::string(last_field(bytes, result_stdout).bytes),
                      .standard_error = std::string(last_field(bytes, result_stderr).bytes)};
  for (const Field& file : fields_of(bytes)) {
    if (file.tag != result_file) {
      continue;
    }
    const std::string_view digest = last_field(file.bytes, file_digest).bytes;
    const auto hash = Digest::from_hex(last_field(digest, digest_hash).bytes);
    if (!hash) {
      throw Error("a file in the message has no SHA-256");
    }
    result.files.push_back({.path = std::string(last_field(file.bytes, file_path).bytes),
                            .digest = *hash,
                            .size = last_field(digest, digest_size).number});
  }
  return result;
}

}  // namespace kbuild
