#include <random>

#include "helpers.hpp"
#include "lean/kernel_roots.hpp"
#include "lean/lean_text.hpp"
#include "lean/line_marker.hpp"
#include "lean/outline.hpp"
#include "lean/replay.hpp"

namespace kbuild {
namespace {

std::string with_attributes(std::string text) {
  for (const std::string name : {"global", "device", "host", "managed"}) {
    text = replace_all(text, "@" + name, "__attribute__((" + name + "))");
  }
  return text;
}

std::string in_source(const std::string& text) {
  return "# 1 \"/project/src/k.cu\"\n" + with_attributes(text) + "\n";
}

// Whether the host can tell one value in place of "?" from another.
bool reaches_host(const std::string& source, const char* first = "1", const char* second = "2",
                  const HostFacts& facts = {}) {
  const auto digest = [&](const char* value) {
    return Outline({in_source(replace_all(source, "?", value))}).digest(facts);
  };
  return digest(first) != digest(second);
}

// Each token with its file and line.
Strings placed_tokens(const std::string& text) {
  Strings tokens;
  LineMarker place;
  const Strings lines = split(text, "\n", Empty::keep);
  for (const std::string& line : lines) {
    if (const auto marker = LineMarker::parse(line)) {
      place = *marker;
      continue;
    }
    for (const std::string& word : split(line.starts_with('#') ? "" : line, " ")) {
      tokens.push_back(word + " " + place.text());
    }
    ++place.line;
  }
  return tokens;
}

}  // namespace

TEST_CASE("the outline leaves out what only the device sees") {
  for (const char* source :
       {"@global void k(int* x) { *x = ?; }", "struct A { @device int f() { return ?; } }; A a;",
        "namespace { template <class T> @device T f() { return ?; } }",
        "#define N ?\n@global void k() {\n#pragma unroll N\nfor (;;); }",
        "void f() { run([&] { run(1, [] @host @device(int x) -> A<B{}> { return ?; }); }); }",
        "void f(int a) { auto g = [a] @device() mutable -> int { return a + ?; }; }",
        "@global void k() {\n#pragma unroll ?\nfor (;;); }"}) {
    INFO(source);
    CHECK_FALSE(reaches_host(source));
  }
}

TEST_CASE("the outline holds all that the host can depend on") {
  for (const char* source :
       {"int f() { return ?; }",
        "@global void k(int (*x)[?]) {}",
        "@host @device int f() { return ?; }",
        "constexpr int n = ?; constexpr int m = n; int f() { return m; }",
        "@device constexpr int f() { return ?; } int x[f()];",
        "@device auto f() { return Size<?>(); } decltype(f()) x;",
        "constexpr int unnamed = ?;",
        "struct Unnamed : Registered<Unnamed> { static int f() { return ?; } };",
        "@device Array deduced = {Size<?>()};",
        "#define N ?\n#pragma pack(N)\nstruct A;",
        "@global void k() { static @managed int n = ?; }",
        "#pragma clang force_cuda_host_device begin\n@device int f() { return ?; }",
        "struct Tile { int x[?]; }; @global void k(Tile) {}",
        "@managed int unnamed[?];",
        "@managed int first = ?;",
        "const int* exported = table + ?;",
        "extern constexpr int exported = ?;",
        "@device const int n = ?; int f() { return n; }",
        "@device int t[] = {[?] = 1}; int n = sizeof t;",
        "const int acts = call(?);",
        "struct A { static inline int acts = call(?); };",
        "@host @device inline void swap(A&, A&) { call(?); }",
        "template <> struct hash<A> { enum { n = ? }; };",
        "void f(F = [] @device {}) { call(?); }",
        "void f() { run([]() -> int { return ?; }); }",
        "void f() { run([=] @device() -> int { return a?; }); }",
        "void f() { run([] @device() { return Size<?>(); }); }",
        "void f() { run([] @device() -> const auto& { return a?; }); }",
        "void f() { run([] @device() -> A<B{?}> { return {}; }); }",
        "void f() { run([a = ?] @device() -> int { return a; }); }",
        "void f() { struct A { int a = [] @host @device() -> int { return ?; }(); }; }",
        "void f() { run([](int a = [] @host @device() -> int { return ?; }()) {}); }",
        "auto f = [] @host @device() -> int { return ?; };",
        "@global void k() {\n#pragma pack(?)\n}",
        "Site site{\"k.cu\", ?};",
        R"(void f() { static Site site [[gnu::section("a")]]{"k.cu", ?}; })",
        "inline void f() { static Site site{\"k.cu\", ?}; }",
        "constexpr int f() { return check(\"k.cu\", ?); }"}) {
    INFO(source);
    CHECK(reaches_host(source));
  }
  CHECK(reaches_host("int f(int a) { return a ? a; }", "+ +", "++"));
}

TEST_CASE("a number beside the file's name is in the line table, or else in the digest") {
  for (const char* call : {R"(fail("/project/src/k.cu", static_cast<uint32_t>(?)))",
                           R"(puts("k.cu" ":" "?"))", R"(fail(?, "/project/src/k.cu"))",
                           R"(throw Error({"k.cu", ?}))", R"(std::cerr << "k.cu" << ":" << ?)",
                           R"(c10::torchCheckFail("\"/project/src/k.cu\"" ":" "?"))"}) {
    INFO(call);
    const std::string source = std::string("void fail(...); void f() { ") + call + "; }";
    CHECK_FALSE(reaches_host(source));
    CHECK(reaches_host(source, "1", "2", {.has_line_table = false}));
  }
  const Outline outline({in_source(R"(void f() { printf("k.cu", 258, "a\"k.cu" ":" "7"); })")});
  CHECK(outline.line_table() == std::string("\2\1\0\0a\"k.cu:7\0\0\0\0", 16));
  CHECK(reaches_host(R"(void f() { puts("k.cu" ":" "?"); })", "9", "10"));
  CHECK(reaches_host("void f() { launch<?>(); }"));
  for (const char* statement :
       {R"(const Int<a ? 1 : 2> n = id("k.cu", @);)", R"(Alias n{id("k.cu", @)};)",
        R"(static Site<1> site("k.cu", @);)", R"(auto g = [] { return id("k.cu", @); };)",
        R"(const int n = [] { Hash h; add(h, "k.cu", @); return h.n; }();)",
        R"(h.fail("k.cu", @);)", R"(fail([] { const int n = id("k.cu", @); });)",
        R"(const Site fail("k.cu", @);)", R"(const int n = a ? throw 1 : id("k.cu", @);)",
        R"(fail(size() == @, "k.cu");)", R"(fail("k.cu" ":" "@");)",
        R"(printf("%d", fail("k.cu" ":" "@"));)"}) {
    INFO(statement);
    const auto with_line = [&](const char* line) {
      return Outline(
                 {in_source("void fail(...); void add(); constexpr void add(...) {} void f() { " +
                            replace_all(statement, "@", line) + " }")})
          .digest({});
    };
    CHECK(with_line("1") != with_line("2"));
  }
  CHECK_FALSE(reaches_host(R"(int f() { return ([=] { if (a) printf(a == b, "k.cu", ?); })(); })"));
}

TEST_CASE("the host's compile tells which bodies and places count") {
  const auto learned = [](const std::string& source, const char* object, bool is_clang = false) {
    return Outline({in_source(source)})
        .learn(in_source(source), object, {.instantiates_from_kernels = is_clang});
  };
  using Indices = std::set<std::size_t>;
  const std::string source = "@global void k() { a; } @device int f() { return ?; }";
  CHECK(Outline({in_source(source)}).marked(true).front().contains("device body 1;"));
  const HostFacts facts = learned(source, "kbuild: the host has device body 1;");
  CHECK(facts.reached_bodies == Indices{1});
  CHECK(reaches_host(source, "1", "2", facts));

  for (const char* acting :
       {"template <class T> struct A { static inline int n = next(); };",
        "template <class T> int A<T>::n = next();", "template <class T> Entry A<T>::entry(name);",
        "template <int N> struct A { friend auto f(B) { return N; } };"}) {
    INFO(acting);
    CHECK(learned(acting + source, "", true).reached_bodies == Indices{0, 1});
    CHECK(learned(acting + source, "").reached_bodies.empty());
  }
  CHECK(learned("template <int N> struct A { static const int n = N; };" + source, "", true)
            .reached_bodies.empty());

  const std::string library =
      "# 1 \"/opt/kbuild/torch/a.h\"\nvoid note(int = __builtin_LINE());\n# 1 \"k.cu\"\n";
  CHECK(learned(library + "void f() { note(); }", "").asks_for_places);
  CHECK_FALSE(learned(library + "void f() {}", "").asks_for_places);
  CHECK(LeanText(library + "void f() { note(); }").word_asking_for_place == "note");
  CHECK(LeanText(library + "void f() {}").word_asking_for_place.empty());
  CHECK(reaches_host("@global void k() {?} void f();", "", "\n", {.asks_for_places = true}));
}

TEST_CASE("a pruned host pass keeps what acts though nothing names it") {
  for (const char* acting :
       {"static Entry entry(name);", "namespace { Entry entry(\"a\", 2); }",
        "inline int a = start(), b;", "inline bool done = [] { constexpr int n = 1; return n; }();",
        "struct A { static inline int a = start(), b; };",
        R"(template <class T> struct R { static inline int done = start(); };
           struct A : R<A> { A() { done; } };)"}) {
    INFO(acting);
    const std::string text =
        std::string("# 1 \"/opt/kbuild/torch/a.h\"\nnamespace n {") + acting + "}\n";
    CHECK(LeanText(text, Purpose::host_pass).text == text);
  }
}

TEST_CASE("a class stays for a friend that it defines and that code calls") {
  const std::string library = R"(# 1 "/opt/kbuild/torch/a.h"
    struct Outer { struct Inner { friend int refuse() { return 7; } }; }; int refuse();
    struct Other { friend int refuse(Other) { return 8; } };
# 1 "k.cu"
)";
  for (const Purpose purpose : {Purpose::host_pass, Purpose::device_pass}) {
    const std::string text = LeanText(library + "int n = refuse();", purpose).text;
    CHECK(text.contains("return 7;"));
    CHECK_FALSE(text.contains("return 8;"));
    CHECK_FALSE(LeanText(library + "int n;", purpose).text.contains("return 7;"));
  }
}

TEST_CASE("compacting keeps each token in its place") {
  std::mt19937 chance(7);  // NOLINT(*-msc32-c,*-msc51-cpp,*-random-generator-seed): repeatable
  const Strings lines{"",
                      "   ",
                      " a b ",
                      "c",
                      "#define X 1",
                      "#include <x>",
                      "# 7 \"a.h\" 1 3",
                      "# 3 \"a.h\" 2",
                      "# 90 \"b.h\"",
                      std::string(60, '\n')};
  for (int round = 0; round < 300; ++round) {
    std::string text = "# 1 \"k.cu\"\n";
    for (int line = 0; line < 20; ++line) {
      text += lines[chance() % lines.size()] + "\n";
    }
    CHECK(placed_tokens(compacted(text)) == placed_tokens(text));
  }
  const std::string raw = "# 1 \"k.cu\"\nx = R\"(  \n\n#define X\n# 5 \"y\"\n)\";\n";
  CHECK(compacted(raw) == raw);
}

TEST_CASE("a stand-in repeats each import's macros, and those that a pragma restored") {
  const CutText text(
      "# 0 \"k.cu\"\n# 0 \"<command-line>\"\n#define FLAG 1\n# 1 \"k.cu\"\n#include <a.h>\n"
      "# 1 \"/opt/kbuild/x/a.h\" 1\n#define KEPT 1\n#undef KEPT\nint a;\n# 2 \"k.cu\" 2\n"
      "#include \"own.h\"\n# 1 \"own.h\" 1\n#include <a.h>\nint own;\n# 3 \"k.cu\" 2\n");
  CHECK(text.names == Strings{std::string(prelude_stand_in), "a.h", "a.h"});
  CHECK(placed_tokens(text.own.back()) == Strings{"int # 2 \"own.h\"\n", "own; # 2 \"own.h\"\n"});
  const auto files = stand_ins(text, "#define FLAG 1\n#define KEPT 1\n");
  CHECK(files.at("a.h").contains("#undef KEPT\n#define KEPT 1\n#else"));
  CHECK_FALSE(files.at(std::string(prelude_stand_in)).contains("FLAG"));
  CHECK(restored_macros(R"x(_Pragma("pop_macro(\"min\")") PRAGMA(pop_macro(name)))x") ==
        std::set<std::string>{"", "min"});
}

TEST_CASE("a replay may make up names from the counter, and nothing else") {
  const auto cut = [](const std::string& code) {
    return CutText("# 0 \"k.cu\"\n# 0 \"<command-line>\"\n# 1 \"k.cu\"\n" +
                   replace_all(code, "?", "0kbuild_counter") + "\n");
  };
  CHECK(counted_names(cut("int a_?;")) == "a_0kbuild_counter\n");
  CHECK_THROWS_AS(counted_names(cut("f(\"a?\");")), Unprovable);
  CHECK(is_faithful(cut("int a_?, b = a_?;"), cut("int a_7, b = a_7;")));
  CHECK_FALSE(is_faithful(cut("int a_?, b = a_?;"), cut("int a_7, b = a_8;")));
  CHECK_FALSE(is_faithful(cut("float2 a;"), cut("float4 a;")));
}

TEST_CASE("roots spell template kernels as source does") {
  const std::string roots = kernel_roots({"_Z5plainPf", "_ZN12_GLOBAL__N_14workIfLi2EEEvPT_",
                                          "_ZN1n1kIfXadL_ZNS_1fIfEET_S2_EEEEvPS2_"});
  CHECK_FALSE(roots.contains("plain"));
  CHECK(roots.contains("&::work<float, 2>;"));
  CHECK(roots.contains("&::n::k<float, &::n::f<float>"));
}

TEST_CASE("a unit drops host code, and says which words would bring more") {
  const LeanText unit(
      with_attributes(
          "# 1 \"/opt/kbuild/torch/a.h\"\nstruct Tensor {}; @device int rare();\n"
          "template <class T> struct Box {}; template <class T> @device T low(Box<T>);\n"
          "# 1 \"k.cu\"\n@global void k() { low(1); } void host(Tensor) {}\n"),
      Purpose::device_unit);
  for (const char* word : {"Tensor", "rare", "Box", "host"}) {
    CHECK_FALSE(unit.text.contains(word));
    CHECK(contains(unit.awaited, word));
  }
  CHECK(unit.text.contains("void low(typename Never::"));
}

TEST_CASE("no unit holds host code that instantiates a kernel") {
  const auto unit_with = [](const std::string& host, const std::string& local) {
    return LeanText(
        in_source("template <int N> @global void k() { int " + local + " = N; }" + host),
        Purpose::device_unit);
  };
  for (const char* host : {"auto other = &k<2>;", "auto other() { k<2><<<1, 1>>>(); }",
                           "Pointer other = k;", "struct other { int n = use(k<2>); };"}) {
    INFO(host);
    CHECK_THROWS_AS(unit_with(host, "other"), Unprovable);
    CHECK_NOTHROW(unit_with(host, "own"));
  }
}

TEST_CASE("a host wrapper that shares a word with device code brings no class into a unit") {
  const LeanText unit(
      with_attributes(
          "# 1 \"/opt/kbuild/torch/a.h\"\nstruct Tensor {};\n"
          "# 1 \"k.cu\"\nTensor scale(Tensor x) { return x; }\n"
          "@global void k(float* scale) { *scale *= sizeof(*scale) + sizeof(A<int, 4>); }\n"),
      Purpose::device_unit);
  CHECK_FALSE(unit.text.contains("Tensor"));
  CHECK(unit.text.contains("void scale(typename Never::"));
  CHECK(contains(unit.awaited, "decltype()"));
}

TEST_CASE("a unit keeps the host functions that device code may ask about") {
  for (const std::string file : {"k.cu", "/opt/kbuild/torch/a.h"}) {
    for (const std::string asking :
         {"sizeof(width(1))", "sizeof width(1)", "requires { width(1); }", "noexcept(width << 1)",
          "Is<decltype(width < 1)>"}) {
      INFO(file << ": " << asking);
      const LeanText unit(with_attributes("# 1 \"" + file +
                                          "\"\nstruct Text { Text(int); };"
                                          "long width(Text); long operator<<(Text, int);\n"
                                          "# 9 \"k.cu\"\n@global void k(int* x) { *x = " +
                                          asking + "; }\n"),
                          Purpose::device_unit);
      CHECK(unit.text.contains("long width(Text);"));
      CHECK(unit.text.contains("long operator<<(Text, int);"));
    }
  }
  for (const std::string deducing :
       {"struct Ask { template <class T> auto operator()(T x) { return width(x); } };",
        "constexpr auto Ask = [](auto x) { return width(x); };"}) {
    INFO(deducing);
    const LeanText unit(in_source("struct Text { Text(int); }; long width(Text);" + deducing +
                                  "@global void k(Result<Ask, int>* x) {}"),
                        Purpose::device_unit);
    CHECK(unit.text.contains("long width(Text);"));
  }
  const LeanText swapping(in_source("struct A {}; using Same = A; void swap(Same&, Same&);"
                                    "@global void k(A swap) {}"),
                          Purpose::device_unit);
  CHECK(swapping.text.contains("void swap(Same&, Same&);"));
}

}  // namespace kbuild
