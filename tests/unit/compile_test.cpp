#include <deque>

#include "backend/backend.hpp"
#include "backend/cuda/images.hpp"
#include "compile/source_views.hpp"
#include "exec/stager.hpp"
#include "helpers.hpp"
#include "sandbox/read_tracker.hpp"
#include "support/include_graph.hpp"
#include "support/shell_words.hpp"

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

TEST_CASE("the scanner finds an include however it is written") {
  for (const char* text :
       {"#include \"a//b.h\"", "#if 0\nthe 1990's way: src/*.c\n#endif\n#include <a//b.h>",
        "\xEF\xBB\xBF#include <a//b.h>\r\n", "%: /* \n */ include_next<a//b.h>",
        "#inc\\ \r\nlude \"a//b.h\"", "// x\r#include <a//b.h>",
        "int x = 1'0; char c = '\"';\n#include <a//b.h>", "#error don't /*\n#include <a//b.h>\n",
        "auto s = R\"(\" /*\n#include <no>\n)\";\n#include <a//b.h>",
        "// \\\n/*\n#include <a//b.h>\n/* #include <no> */"}) {
    CAPTURE(text);
    CHECK(contains(IncludeScan(text).included, "a//b.h"));
    CHECK_FALSE(IncludeScan(text).hides_names);
  }
  for (const char* text :
       {"#include NAME", "#define HAVE(name) __has_include(<name.h>)",
        "#if ID(__has_include(<name.h>))", "#if LIB_HAS_INCLUDE(<name.h>)",
        "#if CALL(__has_include, NAME)", R"(asm(".include \"a\"");)", "#if __has_include(NAME)",
        "#define HAS __has_include", "#if LIB_HAS_INCLUDE(STRING(a))", R"(asm(".incbin \"a\"");)",
        "#include <a/../b.h>", "?\?=include <a>"}) {
    CAPTURE(text);
    CHECK(IncludeScan(text).hides_names);
  }
  CHECK_FALSE(IncludeScan("#ifndef __has_include\n#define __has_include(x) 0\n#endif\n#if "
                          "defined(__has_include) && "
                          "(__has_include(<a>))\noptions.include_bias;\n#if __has_builtin(a)")
                  .hides_names);
}

TEST_CASE("the scanner tells whether pieces can be pasted into a probe") {
  const auto can = [](const char* text) {
    return can_make_a_probe(IncludeScan(text).probe_pieces);
  };
  CHECK(can("#if PASTE(__has_, include)(NAME)"));
  CHECK(can("#define A __h\n#define B(x) x##as_in##clude\n"));
  CHECK(can("#if LIBRARY_HAS(embed)(NAME)"));
  CHECK_FALSE(can("#define F(i, n, c, l, u, d, e) i##n##c##l##u##d##e\n"));
  CHECK_FALSE(can("#if __has_include(<a>) || defined(has)\n#include <a>\nint include;"));
}

TEST_CASE("a compile sees the files that it can ask for, and all if that cannot be told") {
  const Folder home;
  Store store(home.path());
  const Toolchain toolchain{.layers = {make_layer("headers", {}, {}, {})}};
  const TempDir tree = store.scratch();
  write_file(tree.path() / "root/include/vector", "#if __has_include(<bits/tuning.h>)\n#endif\n");
  store.commit_layer(toolchain.layers.front()->digest, "headers", tree.path() / "root", {});
  const IncludeGraph graph(
      {{"a/k.cpp",
        Blob("#include \"same.h\"\n#include <lib.h>\n#define PLUGIN STRING(plugin.h)\n")},
       {"a/same.h", Blob("")},
       {"b/same.h", Blob("")},
       {"b/plugin.h", Blob("")},
       {"b/forced.h", Blob("")},
       {"b/computed.cpp", Blob("#include NAME\n")},
       {"b/vector", Blob("")},
       {"inc/lib.h", Blob("#include \"../top.h\"\n")},
       {"inc/bits/tuning.h", Blob("")},
       {"inc/unused.h", Blob("")},
       {"inc/vector", Blob("")},
       {"top.h", Blob("")}});
  // The second round reads what the first kept of the toolchain.
  for (int round = 0; round < 2; ++round) {
    HeaderIndex headers(store, {}, {});
    SourceViews views("/src", graph, toolchain, headers);
    const CompileGroup plain{.includes = {"inc"}, .flags = {"-O2", "-include", "forced.h"}};
    const InputFolderPtr view = views.view_for(plain, "a/k.cpp");
    CHECK(keys_of(view->files()) == Strings{"a/k.cpp", "a/same.h", "b/forced.h", "b/plugin.h",
                                            "inc/bits/tuning.h", "inc/lib.h", "inc/vector",
                                            "top.h"});
    CHECK(view->selection().folders == Strings{"inc"});
    CHECK(views.view_for(plain, "b/computed.cpp") == views.whole());
    std::deque<CompileGroup> groups;
    for (const char* flag : {"-Iinc", "-Xcompiler=-isystem,x", "@options", "-DX=\"/project/src/x\"",
                             "-B..", "-DHAVE=__has_include", "-Werror=missing-include-dirs"}) {
      CHECK(views.view_for(groups.emplace_back(CompileGroup{.flags = {flag}}), "a/k.cpp") ==
            views.whole());
    }
  }
}

TEST_CASE("a staged copy that is used again holds exactly the next action's files") {
  const Folder home;
  Store store(home.path());
  Stager stager(store);
  auto random = seeded();
  std::set<fs::path> copies;
  for (int round = 0; round < 30; ++round) {
    FileSet files;
    while (files.size() < 40) {
      files.emplace(fmt::format("{}/{}/{}.h", random() % 3, random() % 30, random() % 2),
                    Blob(std::to_string(random() % 2)));
    }
    const Stager::Lease lease(stager, std::make_shared<InputFolder>("/src", files));
    const fs::path root = *copies.insert(lease.copy().root.path()).first;
    REQUIRE(list_files(root) == keys_of(files));
    for (const auto& entry : fs::recursive_directory_iterator(root)) {
      CHECK((entry.is_directory()
                 ? !fs::is_empty(entry)
                 : read_file(entry) == files.at(entry.path().lexically_relative(root)).read()));
    }
  }
  CHECK(copies.size() == 1);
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
