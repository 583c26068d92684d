#include "store/store.hpp"

#include "helpers.hpp"
#include "store/action_cache.hpp"
#include "store/record.hpp"
#include "support/resources.hpp"
#include "toolchain/sources.hpp"

namespace kbuild {

TEST_CASE("a record cut or changed anywhere is noticed") {
  const Folder folder;
  const fs::path path = folder.path() / "record";
  const Json value{{"a", {1, 2}}};
  write_record(path, value);
  CHECK(read_record(path) == value);
  const std::string whole = read_file(path);
  for (std::size_t i = 0; i < whole.size(); ++i) {
    write_file(path, whole.substr(0, i));
    CHECK_FALSE(read_record(path));
    write_file(path, whole.substr(0, i) + '?' + whole.substr(i + 1));
    CHECK_FALSE(read_record(path));
  }
}

TEST_CASE("a result is found by the files that were read, and by no others") {
  const Folder folder;
  ActionCache cache(folder.path());
  std::map<std::string, std::string> contents{{"a", "1"}, {"b", "1"}};
  const InputDigests digests = [&](const std::string& path) {
    return Digest::of(contents.at(path));
  };
  const Digest action = Digest::of("action");
  const auto run = [&](const Strings& read, const std::string& output) {
    write_file(folder.path() / "out", output);
    cache.add(action, digests,
              {.outputs = {{"out", cache.keep(folder.path() / "out")}}, .read = read});
  };
  const auto found = [&] {
    const auto entry = cache.find(action, digests);
    return entry ? entry->outputs.at("out").read() : "miss";
  };
  run({"a"}, "first");
  contents["b"] = "2";
  CHECK(found() == "first");
  contents["a"] = "2";
  CHECK(found() == "miss");
  run({"a", "b"}, "second");
  CHECK(found() == "second");
  contents["a"] = "1";
  CHECK(found() == "first");
  CHECK_FALSE(cache.find(Digest::of("other"), digests));
}

TEST_CASE("scratch space is swept only when its owner is gone") {
  const Folder home(std::map<std::string, std::string>{{"v1/tmp/killed/file", ""}});
  Store first(home.path());
  Store second(home.path());
  const TempDir in_use = first.scratch();
  CHECK_FALSE(fs::exists(home.path() / "v1/tmp/killed"));
  const TempDir other = second.scratch();
  CHECK(fs::exists(in_use.path()));
}

TEST_CASE("the catalog's pins are in the lock's format") {
  CHECK(format_lock({.pins = builtin_pins()}) == resource("catalog/pins.json"));
}

TEST_CASE("a lock that is damaged, newer or malformed is refused") {
  const std::string lock = format_lock({.pins = {{"base", {builtin_pins().at("base").front()}}}});
  const auto error_after = [&](const std::string& from, const std::string& to) {
    return error_of(
        [&] { parse_lock({.path = "kbuild.lock", .text = replace_all(lock, from, to)}); });
  };
  CHECK(error_after("base", "base") == "no error");
  CHECK_THAT(error_after("\"version\": 1", "\"version\": 3"), ContainsSubstring("upgrade kbuild"));
  CHECK_THAT(error_after("\"version\": 1", "\"version\": 2"), ContainsSubstring("is damaged"));
  CHECK(parse_lock({.text = format_lock({.catalog = 7})}).catalog == 7);
  CHECK_THAT(error_after("  \"layers\"", "<<<<<<< HEAD"),
             ContainsSubstring("kbuild.lock:3:1: error: invalid JSON"));
  CHECK_THAT(error_after("sha256", "md5"), ContainsSubstring("is damaged"));
  CHECK_THAT(error_after("\"file\":\"", "\"file\":\"../"), ContainsSubstring("malformed"));
  CHECK_THAT(error_after("\"name\":\"", "\"name\":\"a\\n--index-url "),
             ContainsSubstring("malformed"));
}

TEST_CASE("a Debian file is looked for in the user's mirror first and the snapshot archive last") {
  CHECK(debian_mirrors({{"KBUILD_DEBIAN_MIRROR", "http://a http://b"}},
                       {.snapshot = "20260101T000000Z"}) ==
        Strings{"http://a", "http://b",
                "https://snapshot.debian.org/archive/debian/20260101T000000Z"});
}

TEST_CASE("a recipe places only what it keeps") {
  const Recipe recipe{
      .strip = "opt/rocm-*", .keep = {"include", "lib/*.so*"}, .drop = {"include/old"}};
  CHECK(recipe.place("opt/rocm-7.2/include/hip/a.h") == "include/hip/a.h");
  CHECK(recipe.place("opt/rocm-7.2/lib/a.so.7") == "lib/a.so.7");
  for (const char* member : {"opt/rocm-7.2", "opt/rocm-7.2/lib/a.a", "opt/rocm-7.2/include/old/a.h",
                             "usr/include/a.h"}) {
    CHECK_FALSE(recipe.place(member));
  }
}

}  // namespace kbuild
