#include "support/encoding.hpp"

#include <curl/curl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <openssl/evp.h>

#include <memory>
#include <vector>

#include "support/error.hpp"

namespace kbuild {

std::string base64(std::string_view bytes) {
  const std::vector<unsigned char> input(bytes.begin(), bytes.end());
  std::vector<unsigned char> text((4 * ((input.size() + 2) / 3)) + 1);
  const int length = EVP_EncodeBlock(text.data(), input.data(), static_cast<int>(input.size()));
  return {text.begin(), text.begin() + length};
}

std::string percent_encoded(std::string_view text) {
  const std::unique_ptr<char, decltype(&curl_free)> encoded(
      curl_easy_escape(nullptr, std::string(text).c_str(), 0), curl_free);
  return encoded.get();
}

bool has_git_id(const Blob& blob, std::string_view id) {
  const std::string object = fmt::format("blob {}{}{}", blob.size(), '\0', blob.read());
  std::vector<unsigned char> hash(EVP_MAX_MD_SIZE);
  unsigned int length = 0;
  if (EVP_Digest(object.data(), object.size(), hash.data(), &length,
                 id.size() == 40 ? EVP_sha1() : EVP_sha256(), nullptr) != 1) {
    throw Error("OpenSSL cannot compute a git object id");
  }
  hash.resize(length);
  return fmt::format("{:02x}", fmt::join(hash, "")) == id;
}

}  // namespace kbuild
