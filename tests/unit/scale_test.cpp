#include "helpers.hpp"
#include "scale/shards.hpp"
#include "store/action_result.hpp"
#include "store/inventory.hpp"
#include "store/remote_cache.hpp"

namespace kbuild {

TEST_CASE("shares hold each compile once, and differ by no more than one compile's time") {
  auto random = seeded();
  for (int round = 0; round < 50; ++round) {
    Timings compiles;
    double longest = 0.001;
    for (std::size_t i = random() % 200; i > 0; --i) {
      const double seconds = static_cast<double>((random() % 30) * (random() % 30)) / 8;
      compiles[{.variant = std::to_string(i % 6), .source = std::to_string(i)}] = seconds;
      longest = std::max(longest, seconds);
    }
    const std::vector<Share> shares = split_into_shares(compiles, 1 + (random() % 64));
    CompileNames seen;
    std::size_t count = 0;
    for (const Share& share : shares) {
      seen.insert(share.compiles.begin(), share.compiles.end());
      count += share.compiles.size();
    }
    CHECK(count == compiles.size());
    CHECK(seen.size() == compiles.size());
    const auto [lightest, heaviest] = std::ranges::minmax(shares, {}, &Share::milliseconds);
    CHECK(static_cast<double>(heaviest.milliseconds - lightest.milliseconds) <= longest * 1000);
    CHECK(lightest.compiles.empty() == (compiles.size() < shares.size()));
  }
}

TEST_CASE("an ActionResult is read back, also with the fields that a server adds") {
  const RemoteResult result{
      .files = {{.path = std::string(200, 'a'), .digest = Digest::of("a"), .size = 1ULL << 40U}},
      .standard_output = "seal"};
  const std::string execution_metadata = "\x4a\x03\x0a\x01w";
  CHECK(decode_action_result(encode_action_result(result) + execution_metadata) == result);
}

TEST_CASE("a remote record or blob cut at any length is a miss") {
  const Folder shared;
  const Folder home;
  ActionCache local(home.path());
  RecordingReporter reporter;
  const Digest action = Digest::of("action");
  const InputDigests inputs = [](const std::string& path) { return Digest::of(path); };
  RemoteCache cache(folder_storage(shared.path()), {}, reporter);
  cache.add(action, inputs, {.outputs = {{"a", Blob("1")}, {"b", Blob("2")}}, .read = {"x"}}, true);
  REQUIRE(cache.finish().uploads == 1);
  std::size_t cuts = 0;
  for (const std::string& name : list_files(shared.path())) {
    const std::string whole = read_file(shared.path() / name);
    for (std::size_t length = 0; length < whole.size(); ++length, ++cuts) {
      write_file(shared.path() / name, whole.substr(0, length));
      CHECK_FALSE(cache.find(action, inputs, local));
    }
    write_file(shared.path() / name, whole);
  }
  CHECK(cache.find(action, inputs, local).value().outputs.at("b").read() == "2");
  CHECK(cache.finish().damaged == cuts);
  CHECK(reporter.said.empty());
}

TEST_CASE("a remote record cannot name a file outside the build") {
  const Folder shared;
  ActionCache local(shared.path() / "local");
  RecordingReporter reporter;
  const InputDigests inputs = [](const std::string& path) { return Digest::of(path); };
  RemoteCache cache(folder_storage(shared.path()), {}, reporter);
  cache.add(Digest::of("action"), inputs, {.outputs = {{"temps/../../a", Blob("1")}}}, true);
  REQUIRE(cache.finish().uploads == 1);
  CHECK_FALSE(cache.find(Digest::of("action"), inputs, local));
}

TEST_CASE("a cutoff keeps the most recent items that fit") {
  const auto at = [](int seconds) { return fs::file_time_type(std::chrono::seconds(seconds)); };
  const StoreItems items{{.bytes = 5, .last_used = at(1)},
                         {.bytes = 10, .last_used = at(3)},
                         {.bytes = 20, .last_used = at(2)}};
  CHECK(cutoff_for(items, 9) == at(3));
  CHECK(cutoff_for(items, 29) == at(2));
  CHECK(cutoff_for(items, 30) == at(1));
  CHECK(cutoff_for(items, 35) == fs::file_time_type::min());
}

}  // namespace kbuild
