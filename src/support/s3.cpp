#include "support/s3.hpp"

#include <curl/curl.h>
#include <fmt/format.h>

#include "support/aws_config.hpp"
#include "support/encoding.hpp"
#include "support/error.hpp"

namespace kbuild {
namespace {

constexpr const char* default_region = "us-east-1";

// It becomes part of a host's name.
bool is_region(std::string_view text) { return match(text, "[A-Za-z0-9_-]{1,63}").has_value(); }

bool is_control(char letter) { return static_cast<unsigned char>(letter) < ' '; }

// A secret that was pasted into a CI setting often ends in a newline.
std::string setting(const Environment& environment, const char* name) {
  std::string value(trim(variable(environment, name).value_or("")));
  if (std::ranges::any_of(value, is_control)) {
    throw Error(fmt::format("{} holds more than one line", name));
  }
  return value;
}

const char* first_set(const Environment& environment, const char* name, const char* fallback) {
  return setting(environment, name).empty() ? fallback : name;
}

std::string element(std::string_view xml, std::string_view name) {
  constexpr std::size_t longest = 500;
  const std::size_t start = xml.find(fmt::format("<{}>", name));
  if (start == std::string_view::npos) {
    return {};
  }
  xml.remove_prefix(start + name.size() + 2);
  std::string text(xml.substr(0, xml.find('<')));
  std::ranges::replace_if(text, is_control, ' ');
  return text.size() > longest ? "" : replace_all(replace_all(text, "&#39;", "'"), "&apos;", "'");
}

S3Access::Addressing configured_addressing(const Environment& environment) {
  using enum S3Access::Addressing;
  const std::string style = aws_s3_setting(environment, "addressing_style");
  if (style.empty() || style == "auto") {
    return automatic;
  }
  if (style != "path" && style != "virtual") {
    throw Error(fmt::format("addressing_style in AWS's config file cannot be '{}'", style),
                {.hint = "write auto, path or virtual"});
  }
  return style == "path" ? path : virtual_host;
}

// Providers have no common code for this. CoreWeave's is PathStyleRequestNotAllowed.
bool asks_for_virtual_host(const S3Complaint& complaint) {
  return complaint.status / 100 == 4 && match(to_lower(complaint.code + " " + complaint.message),
                                              ".*(path.?style|virtual.?host|secondleveldomain).*");
}

}  // namespace

S3Object parse_s3_url(const std::string& url) {
  const std::string rest = url.substr(std::string_view("s3://").size());
  const std::size_t slash = rest.find('/');
  S3Object object{.bucket = rest.substr(0, slash),
                  .key = slash == std::string::npos ? "" : rest.substr(slash + 1)};
  if (!match(object.bucket, "[A-Za-z0-9][A-Za-z0-9._-]*")) {
    throw UsageError("an s3:// URL must start with a bucket's name",
                     {.hint = "write s3://BUCKET/PREFIX. The server goes in AWS_ENDPOINT_URL_S3, "
                              "and the keys in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"});
  }
  // HTTP clients resolve these, which would name another object.
  if (const Strings parts = split(object.key, "/"); contains(parts, ".") || contains(parts, "..")) {
    throw UsageError("an s3:// URL cannot have '.' or '..' between its slashes");
  }
  return object;
}

S3Access S3Access::from(const Environment& environment) {
  const auto& [key_id, secret, token, region, older_region, s3_endpoint, any_endpoint] =
      s3_variables;
  const char* endpoint_name = first_set(environment, s3_endpoint, any_endpoint);
  const char* region_name = first_set(environment, region, older_region);
  S3Access access{.endpoint = setting(environment, endpoint_name),
                  .region = setting(environment, region_name),
                  .key_id = setting(environment, key_id),
                  .secret = setting(environment, secret),
                  .session_token = setting(environment, token),
                  .addressing = configured_addressing(environment)};
  if (!access.endpoint.empty() && !match(access.endpoint, "https?://[^/?#@ ]+(/[^?#@ ]*)?")) {
    throw Error(fmt::format("{} is not a plain URL", endpoint_name),
                {.hint = "write it like https://s3.example.org:9000, without credentials"});
  }
  access.endpoint.erase(access.endpoint.find_last_not_of('/') + 1);
  if (access.region.empty()) {
    access.region = default_region;
  } else if (!is_region(access.region)) {
    throw Error(fmt::format("{} is not a region's name", region_name),
                {.hint = "write it like eu-west-1"});
  }
  if (access.key_id.empty() != access.secret.empty()) {
    throw Error(fmt::format("only one of {} and {} is set", key_id, secret),
                {.hint = "set both, or neither for a public bucket"});
  }
  return access;
}

std::string S3Access::url_of(const S3Object& object) const {
  const std::string path = replace_all(percent_encoded(object.key), "%2F", "/");
  const std::string server = endpoint.empty() ? fmt::format("https://s3.{}.amazonaws.com{}", region,
                                                            region.starts_with("cn-") ? ".cn" : "")
                                              : endpoint;
  // Most other servers have no DNS names for their buckets, and the rest say that they want them.
  const bool wants_host = addressing == Addressing::virtual_host ||
                          (addressing == Addressing::automatic && endpoint.empty());
  // A certificate covers one more label, so a name with dots has to go into the path.
  if (wants_host && match(object.bucket, "[a-z0-9][a-z0-9-]{1,61}[a-z0-9]") &&
      !match(server, R"(https?://(\[.*|[0-9.]+([:/].*)?))")) {
    const std::size_t host = server.find("//") + 2;
    return fmt::format("{}{}.{}/{}", server.substr(0, host), object.bucket, server.substr(host),
                       path);
  }
  return fmt::format("{}/{}/{}", server, object.bucket, path);
}

Strings S3Access::sign(void* curl) const {
  if (key_id.empty()) {
    return {};
  }
  curl_easy_setopt(curl, CURLOPT_AWS_SIGV4, fmt::format("aws:amz:{}:s3", region).c_str());
  curl_easy_setopt(curl, CURLOPT_USERNAME, key_id.c_str());
  curl_easy_setopt(curl, CURLOPT_PASSWORD, secret.c_str());
  return session_token.empty() ? Strings{} : Strings{"x-amz-security-token: " + session_token};
}

// The rest of the body can quote the whole request, with its token.
S3Complaint S3Access::read_complaint(long status, const std::string& region_header,
                                     std::string_view body) const {
  S3Complaint complaint{.status = status,
                        .code = element(body, "Code"),
                        .message = element(body, "Message"),
                        .region = region_header.empty() ? element(body, "Region") : region_header};
  for (const std::string& hidden : {session_token, secret, key_id}) {
    if (!hidden.empty()) {
      complaint.message = replace_all(complaint.message, hidden, "***");
    }
  }
  if (!is_region(complaint.region)) {
    complaint.region.clear();
  }
  return complaint;
}

bool S3Access::correct(const S3Complaint& complaint) {
  if (addressing == Addressing::automatic && asks_for_virtual_host(complaint)) {
    addressing = Addressing::virtual_host;
    return true;
  }
  if (contains(std::array{301L, 307L, 400L}, complaint.status) && !complaint.region.empty() &&
      complaint.region != region) {
    region = complaint.region;
    return true;
  }
  return false;
}

std::string S3Access::describe(const S3Complaint& complaint) {
  std::string_view message = complaint.message;
  if (message.ends_with('.')) {
    message.remove_suffix(1);
  }
  return fmt::format("status {}{}{}{}{}", complaint.status, complaint.code.empty() ? "" : ", ",
                     complaint.code, message.empty() ? "" : ": ", message);
}

std::string S3Access::advice(const S3Complaint& complaint) const {
  const std::string& code = complaint.code;
  if (code == "NoSuchBucket") {
    return "check the bucket's name; kbuild creates none";
  }
  if (asks_for_virtual_host(complaint)) {
    return addressing == Addressing::path
               ? "take addressing_style = path out of AWS's config file"
               : "give the endpoint by its host's name, and use a bucket whose name has only "
                 "small letters, digits and '-'";
  }
  if (code == "RequestTimeTooSkewed") {
    return "set this machine's clock";
  }
  if (code.contains("Token")) {
    return "renew AWS_SESSION_TOKEN and its keys";
  }
  if (complaint.status / 100 == 3 && !endpoint.empty()) {
    return "set AWS_ENDPOINT_URL_S3 to the server that holds the bucket";
  }
  if (complaint.status != 401 && complaint.status != 403) {
    return {};
  }
  if (key_id.empty()) {
    return "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY; kbuild takes no keys from a profile";
  }
  return code == "AccessDenied" ? "check what the keys in AWS_ACCESS_KEY_ID are allowed to do"
                                : "check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY";
}

}  // namespace kbuild
