#include <set>

#include "helpers.hpp"
#include "support/outage.hpp"
#include "support/s3.hpp"

namespace kbuild {

TEST_CASE("a bucket's address on AWS follows its name and region") {
  const auto address = [](const std::string& url, const std::string& region) {
    return S3Access::from({{"AWS_DEFAULT_REGION", region}}).url_of(parse_s3_url(url));
  };
  CHECK(address("s3://cache/a b+c/d", "") ==
        "https://cache.s3.us-east-1.amazonaws.com/a%20b%2Bc/d");
  CHECK(address("s3://my.cache/d", "eu-west-1") == "https://s3.eu-west-1.amazonaws.com/my.cache/d");
  CHECK(address("s3://cache/d", "cn-north-1") == "https://cache.s3.cn-north-1.amazonaws.com.cn/d");
}

TEST_CASE("a bucket goes into a host's name only where that can work") {
  const auto address = [](const std::string& endpoint, const std::string& bucket) {
    return S3Access{.endpoint = endpoint, .addressing = S3Access::Addressing::virtual_host}.url_of(
        {.bucket = bucket, .key = "k"});
  };
  CHECK(address("https://example.org:9000", "cache") == "https://cache.example.org:9000/k");
  CHECK(address("https://example.org", "my.cache") == "https://example.org/my.cache/k");
  CHECK(address("http://127.0.0.1:9000", "cache") == "http://127.0.0.1:9000/cache/k");
  CHECK(address("http://[::1]", "cache") == "http://[::1]/cache/k");
}

TEST_CASE("pauses grow to a limit, and differ from one machine to the next") {
  for (const auto& [failures, longest] : {std::pair(0, 250), {3, 2000}, {1000, 32000}}) {
    std::set<long> pauses;
    for (int i = 0; i < 100; ++i) {
      pauses.insert(jittered_backoff(failures).count());
    }
    CHECK((pauses.size() > 10 && *pauses.begin() >= longest / 2 && *pauses.rbegin() <= longest));
  }
}

TEST_CASE("a bucket's complaint is shown without the keys") {
  const S3Access access{.key_id = "ID", .secret = "SECRET", .session_token = "TOKEN"};
  const std::string body =
      "<Error><Code>Wrong</Code><Message>ID, TOKEN\nand SECRET.</Message><Token-0>TOKEN</Token-0>";
  CHECK(S3Access::describe(access.read_complaint(400, "", body)) ==
        "status 400, Wrong: ***, *** and ***");
}

TEST_CASE("a download outlasts a minute's outage, and asks ever more rarely") {
  using std::chrono::milliseconds;
  const auto patience = download_patience({});
  CHECK(patience > std::chrono::minutes(1));
  Outage outage;
  for (const int wait : {250, 500, 1000, 2000, 4000, 8000, 8000}) {
    CHECK(outage.next_wait(patience) == milliseconds(wait));
  }
}

}  // namespace kbuild
