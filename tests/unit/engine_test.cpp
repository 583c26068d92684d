#include "backend/backend.hpp"
#include "backend/cuda/images.hpp"
#include "compile/command_plan.hpp"
#include "helpers.hpp"
#include "sandbox/read_tracker.hpp"
#include "support/include_graph.hpp"

namespace kbuild {
namespace {

std::string little_endian(std::uint64_t value, std::size_t width) {
  std::string bytes;
  for (; bytes.size() < width; value >>= 8U) {
    bytes += static_cast<char>(value & 0xFFU);
  }
  return bytes;
}

std::string cuda_entry(std::uint64_t kind, std::uint64_t arch, std::uint64_t flags) {
  return little_endian(kind, 4) + little_endian(64, 4) + little_endian(8, 20) +
         little_endian(arch, 12) + little_endian(flags, 24) + "payload!";
}

}  // namespace

TEST_CASE("command lines split as the shell splits them") {
  auto random = seeded();
  std::string script;
  std::string expected;
  for (int round = 0; round < 3000; ++round) {
    const std::string line = "x " + random_text(random, R"(ab  ""\\$')", 10) + " x";
    std::vector<Strings> commands;
    if (error_of([&] { commands = split_commands(line); }) == "no error") {
      script += "printf '<%s>' " + line + "\n";
      expected += "<" + join(commands.at(0), "><") + ">";
    }
  }
  REQUIRE(expected.size() > 5000);
  const Folder folder(std::map<std::string, std::string>{{"script", script}});
  CHECK(run_process({.argv = {"/bin/sh", folder.path() / "script"}}, {}).output == expected);
  CHECK(split_commands(": && a \"&&\" && :") == std::vector<Strings>{{":"}, {"a", "&&"}, {":"}});
}

TEST_CASE("a macro reaches the files that may include it") {
  const FileSet files{{"a/id.h", Blob("MACRO")},
                      {"b.h", Blob("  #  include <a/id.h>\n")},
                      {"through.cpp", Blob("#include \"../b.h\"")},
                      {"computed.cpp", Blob("#include HEADER\n")},
                      {"apart.cpp", Blob("#include <vector> // include b.h\n")}};
  const IncludeGraph graph(files);
  CHECK(graph.files_seeing("MACRO") ==
        std::set<std::string>{"a/id.h", "b.h", "computed.cpp", "through.cpp"});
  CHECK(graph.files_seeing("OTHER").empty());
  CHECK(keys_of(graph.files_seen_from({"through.cpp"}, {})) ==
        Strings{"a/id.h", "b.h", "through.cpp"});
  CHECK(keys_of(graph.files_seen_from({"apart.cpp"}, {"-include", "x/id.h"})) ==
        Strings{"a/id.h", "apart.cpp"});
}

TEST_CASE("a cut CUDA fat binary is an error and never a shorter list") {
  const std::string body =
      cuda_entry(2, 90, 0x100000) + cuda_entry(2, 80, 0) + cuda_entry(1, 80, 0);
  const std::string whole = little_endian(0xBA55ED50, 4) + little_endian(1, 2) +
                            little_endian(16, 2) + little_endian(body.size(), 8) + body;
  CHECK(texts_of(archs_of(read_cuda_images(whole + std::string(8, '\0') + whole))) ==
        Strings{"8.0+PTX", "9.0a"});
  for (std::size_t size = 1; size < whole.size(); ++size) {
    CHECK_THROWS_AS(read_cuda_images(whole.substr(0, size)), Error);
  }
}

TEST_CASE("each action learns only of its own reads, even of one shared file") {
  const Folder folder({{"one/a", ""}, {"one/b", ""}, {"two/c", ""}});
  fs::create_hard_link(folder.path() / "one/a", folder.path() / "two/a");
  ReadTracker tracker;
  ReadTracker::Watch one(tracker);
  ReadTracker::Watch two(tracker);
  one.add(folder.path() / "one", "/src");
  two.add(folder.path() / "two", "/src");
  CHECK_FALSE(one.opened());
  read_file(folder.path() / "one/a");
  read_file(folder.path() / "two/c");
  CHECK(one.opened() == std::set<std::string>{"/src/a"});
  CHECK(two.opened() == std::set<std::string>{"/src/c"});
  one.add(folder.path() / "missing", "/other");
  CHECK_FALSE(one.opened());
}

}  // namespace kbuild
