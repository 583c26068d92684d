#pragma once

#include <curl/urlapi.h>

#include <memory>
#include <string>

namespace kbuild {

// A URL as libcurl reads it.
class Url {
 public:
  explicit Url(const std::string& text) { follow(text); }

  // `reference` may be relative. Throws if it is malformed.
  void follow(const std::string& reference);

  // Empty if it has none.
  std::string part(CURLUPart which, unsigned int flags = 0) const;

 private:
  std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> url_{curl_url(), curl_url_cleanup};
};

}  // namespace kbuild
