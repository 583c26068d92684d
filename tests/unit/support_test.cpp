#include <atomic>

#include "helpers.hpp"
#include "support/download.hpp"

namespace kbuild {

TEST_CASE("digests match the published test vector") {
  const Digest digest = Digest::of("abc");
  CHECK(digest.hex() == "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
  CHECK(digest.base64() == "ungWv48Bz+pBQUDeXa4iI7ADYaOWF3qctBD/YfIAFa0=");
  CHECK(Digest::from_hex(digest.hex()) == digest);
  CHECK_FALSE(Digest::from_hex(std::string(63, '0') + "g"));
}

TEST_CASE("different argument lists never share a key") {
  auto random = seeded();
  std::map<Digest, Strings> seen;
  for (int round = 0; round < 2000; ++round) {
    Strings words(random() % 4);
    std::ranges::generate(words, [&] { return random_text(random, "a1:", 3); });
    REQUIRE(seen.emplace(KeyHasher("test").add_all("a", words).finish(), words).first->second ==
            words);
  }
}

TEST_CASE("versions compare as numbers") {
  CHECK(Version::parse("13.0.0") == Version::parse("13"));
  CHECK(Version(2, 10) > Version(2, 9));
  CHECK_FALSE(Version::parse("2..1"));
  const VersionRange range{.min = Version::parse("12.8.1"), .max = Version(13, 0)};
  CHECK(range.admits({12, 8}));
  CHECK_FALSE(range.admits({13, 2}));
}

TEST_CASE("a star stays in its folder and two cross folders") {
  CHECK(glob_matches("a/*.h", "a/b.h"));
  CHECK_FALSE(glob_matches("a/*.h", "a/b/c.h"));
  CHECK(glob_matches("a/**/*.h", "a/b.h"));
  CHECK(glob_matches("a/**/*.h", "a/b/c/d.h"));
  CHECK_FALSE(glob_matches("a/**", "ab/c"));
}

TEST_CASE("messages never show a URL's credentials") {
  CHECK(without_credentials("https://me:p@ss@example.org/a@b") == "https://example.org/a@b");
  for (const char* password : {"a/b", "/b", "1a/b/c", "a?b/c", "a:b/c", "a%2Fb"}) {
    const std::string url = fmt::format("https://me:{}@example.org:8/a?token=1", password);
    CHECK(without_secrets("in '" + url + "': no") == "in 'https://***@example.org:8/a?***': no");
  }
  for (const char* plain : {"https://example.org:8/a@b", "https://[::1]/a@b", "/a:b/c@d"}) {
    CHECK(without_credentials(plain) == plain);
  }
}

TEST_CASE("a stop request ends a running process") {
  std::stop_source stop;
  const Command sleeper{.argv = {"/bin/sh", "-c", "sleep 1000"},
                        .environment = current_environment()};
  CHECK_THROWS_AS(run_process(sleeper, stop.get_token(), [&](pid_t) { stop.request_stop(); }),
                  Interrupted);
}

}  // namespace kbuild
