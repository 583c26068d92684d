#include "support/digest.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <openssl/evp.h>

#include <charconv>

#include "support/error.hpp"
#include "support/files.hpp"

namespace kbuild {

Digest Digest::of(std::string_view bytes) {
  Sha256 hash;
  hash.update(bytes);
  return hash.finish();
}

Digest Digest::of_file(const std::filesystem::path& path) {
  Sha256 hash;
  read_chunks(path, [&](std::string_view chunk) { hash.update(chunk); });
  return hash.finish();
}

std::optional<Digest> Digest::from_hex(std::string_view hex) {
  Digest digest;
  if (hex.size() != 2 * digest.bytes_.size()) {
    return std::nullopt;
  }
  for (unsigned char& byte : digest.bytes_) {
    const std::string_view pair = hex.substr(0, 2);
    if (std::from_chars(pair.begin(), pair.end(), byte, 16).ptr != pair.end()) {
      return std::nullopt;
    }
    hex.remove_prefix(2);
  }
  return digest;
}

// Every key is made of these, and fmt is slow at it.
std::string Digest::hex() const {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string text(2 * bytes_.size(), '0');
  for (std::size_t i = 0; i < bytes_.size(); ++i) {
    text[2 * i] = digits[bytes_[i] / 16U];
    text[(2 * i) + 1] = digits[bytes_[i] % 16U];
  }
  return text;
}

std::string Digest::base64() const {
  std::array<unsigned char, 45> text{};
  const int length = EVP_EncodeBlock(text.data(), bytes_.data(), static_cast<int>(bytes_.size()));
  return {text.begin(), text.begin() + length};
}

Sha256::Sha256() : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  if (!context_ || EVP_DigestInit_ex(context_.get(), EVP_sha256(), nullptr) != 1) {
    throw Error("OpenSSL cannot compute SHA-256");
  }
}

void Sha256::update(std::string_view bytes) {
  EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size());
}

Digest Sha256::finish() {
  Digest digest;
  EVP_DigestFinal_ex(context_.get(), digest.bytes_.data(), nullptr);
  return digest;
}

KeyHasher::KeyHasher(std::string_view scheme) { add("scheme", scheme); }

KeyHasher& KeyHasher::add(std::string_view label, std::string_view value) {
  hash_.update(fmt::format("{}:{}{}:", label.size(), label, value.size()));
  hash_.update(value);
  return *this;
}

KeyHasher& KeyHasher::add(std::string_view label, const Digest& value) {
  return add(label, value.hex());
}

KeyHasher& KeyHasher::add_all(std::string_view label, const std::vector<std::string>& values) {
  add(label, std::to_string(values.size()));
  for (const std::string& value : values) {
    add(label, value);
  }
  return *this;
}

}  // namespace kbuild
