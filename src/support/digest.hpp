#pragma once

#include <array>
#include <compare>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

struct evp_md_ctx_st;

namespace kbuild {

// A SHA-256 hash.
class Digest {
 public:
  static Digest of(std::string_view bytes);
  static Digest of_file(const std::filesystem::path& path);
  static std::optional<Digest> from_hex(std::string_view hex);

  std::string hex() const;
  std::string base64() const;

  auto operator<=>(const Digest&) const = default;

 private:
  friend class Sha256;
  Digest() = default;

  std::array<unsigned char, 32> bytes_{};
};

class Sha256 {
 public:
  Sha256();
  void update(std::string_view bytes);
  Digest finish();

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

// Hashes labelled, length-prefixed fields, so that two different keys never join into the same
// bytes. `scheme` names the kind of key and its version.
class KeyHasher {
 public:
  explicit KeyHasher(std::string_view scheme);
  KeyHasher& add(std::string_view label, std::string_view value);
  KeyHasher& add(std::string_view label, const Digest& value);
  KeyHasher& add_all(std::string_view label, const std::vector<std::string>& values);
  Digest finish() { return hash_.finish(); }

 private:
  Sha256 hash_;
};

}  // namespace kbuild
