#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <stop_token>
#include <string>

#include "support/download.hpp"
#include "support/netrc.hpp"
#include "support/s3.hpp"

namespace kbuild {

struct FailedTry {
  enum class Outlook : std::uint8_t {
    hopeless,
    unknown_place,  // No such host, or no route: more often a mistake or a closed network.
    may_pass,
  };

  std::string reason;
  std::string hint;
  Outlook outlook = Outlook::hopeless;
  std::chrono::seconds retry_after{};
};

// One URL on its way into one file.
class DownloadTry {
 public:
  // `file` must exist. Throws if the URL is malformed, or a bucket cannot be addressed. A brief one
  // gives up for good on a server that is silent for some seconds.
  DownloadTry(std::string url, NamedBy named_by, fs::path file, const Environment& environment,
              bool is_brief);

  // Appends what the file still lacks. Nothing if it is whole.
  std::optional<FailedTry> fetch_rest(const std::stop_token& stop,
                                      const std::function<void(std::uint64_t)>& on_progress);

 private:
  struct Answer;

  std::optional<Netrc::Machine> login_for(const std::string& url) const;
  Answer request_at(const std::string& url, const std::stop_token& stop,
                    const std::function<void(std::uint64_t)>& on_progress) const;
  Answer request(const std::stop_token& stop,
                 const std::function<void(std::uint64_t)>& on_progress) const;
  std::string login_advice(long status, const std::string& url) const;
  FailedTry judge(const Answer& answer) const;

  std::string url_;
  fs::path file_;
  bool is_brief_;
  bool allows_plain_login_;
  Netrc netrc_;
  std::optional<std::string> certificates_;
  std::optional<S3Access> s3_;
};

}  // namespace kbuild
