#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>

#include "support/process.hpp"

namespace kbuild {

// All that S3Access reads, besides the certificates and a profile's addressing style. There is no
// other source of keys: no profile and no instance metadata.
inline constexpr std::array s3_variables{
    "AWS_ACCESS_KEY_ID",  "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_REGION",
    "AWS_DEFAULT_REGION", "AWS_ENDPOINT_URL_S3",   "AWS_ENDPOINT_URL"};
inline constexpr const char* s3_certificates_variable = "AWS_CA_BUNDLE";
inline constexpr const char* s3_region_header = "x-amz-bucket-region";

// s3://bucket/key. As for AWS's own tools, the key is plain text: nothing in it is an escape.
struct S3Object {
  std::string bucket;
  std::string key;
};

inline bool is_s3_url(std::string_view url) { return url.starts_with("s3://"); }

// Throws UsageError, which does not repeat the URL, since someone may have put keys into it.
S3Object parse_s3_url(const std::string& url);

// What a server said of a request that it did not fulfil.
struct S3Complaint {
  long status = 0;
  std::string code;  // Such as "NoSuchKey". An answer to HEAD has none.
  std::string message;
  std::string region;  // The bucket's, if the server names it.
};

// Where requests go, and as whom.
struct S3Access {
  // Whether the bucket's name goes into the path or into the host's name.
  enum class Addressing : std::uint8_t { automatic, path, virtual_host };

  // One of the addressing style, and one of the region.
  static constexpr int most_corrections = 2;

  std::string endpoint;  // Without a final '/'. Empty for AWS's own.
  std::string region;
  std::string key_id;  // Empty for anonymous requests.
  std::string secret;
  std::string session_token;
  Addressing addressing = Addressing::automatic;

  static S3Access from(const Environment& environment);

  std::string url_of(const S3Object& object) const;

  // Has the libcurl handle sign its requests. Gives the headers to send with them.
  Strings sign(void* curl) const;

  // The result holds no secret.
  S3Complaint read_complaint(long status, const std::string& region_header,
                             std::string_view body) const;

  // Takes over the region or the addressing style that the server asks for. Says whether it did.
  bool correct(const S3Complaint& complaint);

  // "status 403, AccessDenied: ...", and what to do about it, if that is known.
  static std::string describe(const S3Complaint& complaint);
  std::string advice(const S3Complaint& complaint) const;
};

}  // namespace kbuild
