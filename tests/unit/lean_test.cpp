#include <random>

#include "helpers.hpp"
#include "lean/lasting_state.hpp"
#include "lean/symbol_order.hpp"

namespace kbuild {
namespace {

std::string unit_of(const std::string& library, const std::string& source) {
  return "# 1 \"/opt/kbuild/torch/include/a.h\" 1 3\n" + library +
         "\n# 2 \"/project/src/k.cu\" 2\n" + source + "\n";
}

std::string without_blanks(std::string_view text) { return join(split(text, " \n"), ""); }

// What stays of `library`.
std::string kept(const std::string& library, const std::string& source) {
  const std::string text = LeanText(unit_of(library, source)).text;
  const std::size_t start = text.find('\n');
  return without_blanks(text.substr(start, text.find("# 2 ") - start));
}

}  // namespace

TEST_CASE("lean text keeps a declaration exactly if its name is spelled") {
  for (const std::string declaration :
       {"int wanted(int);", "template <class T, int N = (1 < 2)> T wanted(T x) { return x; }",
        "template <class T> requires Small<T> && requires { T(); } auto wanted() -> A<T{}> {}",
        "constexpr bool wanted = same<A, B>;", "typedef const A<B>::C* wanted;",
        "using wanted [[deprecated]] = A<B, C>;", "using other::wanted;", "enum E { a, wanted };",
        "struct __attribute__((packed)) wanted final : A<B>, C { int x; };",
        "[[nodiscard]] ::std::pair<A, B> wanted() noexcept(true) __asm__(\"x\");",
        "extern template class wanted<char>;"}) {
    CHECK(kept(declaration, "int x;").empty());
    CHECK(kept(declaration, "int x = wanted;") == without_blanks(declaration));
  }
}

TEST_CASE("lean text keeps what acts without being named") {
  for (const std::string declaration :
       {"bool operator==(A, A);", "using namespace other;", "int a, b;", "void (*hook)(int);",
        "int (hidden)(int);", "enum { a };", "struct A {} a;",
        "template <class> struct tuple_size;",
        "template <int N> struct S { static_assert(N > 0); };",
        "namespace n { __attribute__((device)) int counter; }",
        "namespace n { __attribute__((global)) void kernel() {} }",
        "void f() {\n#pragma pack(1)\nint x; }",
        R"(template <class T> __attribute__((global)) void kernel() {}
           template <class T> void launch() { kernel<T>; } inline void run() { launch<int>(); })",
        R"(struct S { S(int); ~S(); operator int(); virtual void f(); void g() override;
           int x; int y : 2; using Base::Base; };)"}) {
    CHECK(kept(declaration, "S s;") == without_blanks(declaration));
  }
}

TEST_CASE("lean text drops what cannot be reached, whatever its name") {
  CHECK(kept("namespace a { int f(); } namespace b { int f(); }", "b::f();") ==
        "namespacea{}namespaceb{intf();}");
  CHECK(kept("inline namespace a {} namespace a { int f(); }", "f();").contains("intf();"));
  CHECK(kept("struct S { int used(); int unused(); };", "S().used();") == "structS{intused();};");
  const std::string library =
      "template <class> struct Box {}; template <class T> struct Trait<Box<T>>; "
      "template <class T> int operator+(const Box<T>& a, int);";
  // The operator leaves one of its name that no call can select.
  CHECK(kept(library, "Trait<int> x;") ==
        R"(extern"C++"{template<classNever>voidoperator+(typenameNever::kbuild_unit_,Never);})");
  CHECK(kept(library, "Trait<Box<int>> x;") == without_blanks(library));
  // An alias or a conversion leads to a class that is never spelled.
  CHECK(kept("struct A {}; using B = int; template <> struct Trait<B>;", "Trait<int> x;") ==
        "usingB=int;template<>structTrait<B>;");
  CHECK(kept("struct A { A(int); }; int operator+(A, A);", "int x;").contains("structA{"));
}

TEST_CASE("a class's qualifier need be spelled only if it declares the class") {
  const auto keeps = [](const std::string& declaration, Purpose purpose) {
    const std::string library =
        "namespace own { template <class> struct Box {}; } "
        "namespace other { template <class> struct Box {}; } "
        "namespace named { using own::Box; } namespace opened { using namespace own; } " +
        declaration;
    const std::string source =
        "__attribute__((device)) int f(own::Box<int> box) { return wanted(box); }";
    return LeanText(unit_of(library, source), purpose).text.contains(declaration);
  };
  for (const Purpose purpose : {Purpose::device_unit, Purpose::host_pass}) {
    for (const std::string scope : {"own", "named", "opened", "other"}) {
      CHECK(keeps("template <class T> constexpr int wanted(" + scope + "::Box<T> box);", purpose) ==
            (scope != "other"));
      CHECK(keeps("template <> struct wanted<" + scope + "::Box<int>> {};", purpose) ==
            (scope != "other"));
    }
  }
}

TEST_CASE("only a host function that cannot run at compile time loses its body") {
  CHECK(kept("int g(); int f() { return g(); }", "f();") == "intf();");
  CHECK(kept("struct S { S() : x(g()) {} int f(); }; inline int S::f() { return g(); } "
             "template <> int S::f<int>() { return g(); }",
             "S().f();") == "structS{S();intf();};template<>intS::f<int>();");
  CHECK(kept("int S::f(int x = 1) { return x; }", "S().f();").contains("x=1"));
  for (const std::string head : {"constexpr int", "auto", "friend int", "template <class T> int",
                                 "__attribute__((device)) inline int"}) {
    CHECK(kept("int g(); " + head + " f() { return g(); }", "f();").starts_with("intg();"));
  }
  CHECK(kept("__attribute__((device)) int f(); int f() { return 1; }", "f();").contains("return1"));
  CHECK(
      kept("#pragma nv_exec_check_disable\nint f() {\n#pragma unroll\nint x; }", "int y;").empty());
}

TEST_CASE("the author's text keeps its bytes and its lines, whatever the library's is") {
  const Strings pieces{"int",  "f",  "g",        "()",    "{}",  ";",  "<",         ">", "::",
                       "\n",   "=",  "template", "class", ",",   ":",  "namespace", "~", "operator",
                       "enum", "[]", "requires", "using", "'}'", "->", "{ f; }"};
  const std::string source = ";\nint x = f(R\"(\n# 1 \"}\n)\"), y;";
  std::mt19937 chance(1);  // NOLINT(*-msc32-c,*-msc51-cpp,*-random-generator-seed): repeatable
  for (int round = 0; round < 2000; ++round) {
    std::string library;
    for (auto count = chance() % 20; count > 0; --count) {
      library += pieces[chance() % pieces.size()] + " ";
    }
    const std::string unit = unit_of(library, source);
    const std::string text = LeanText(unit).text;
    REQUIRE(text.ends_with(source + "\n"));
    REQUIRE(std::ranges::count(text, '\n') == std::ranges::count(unit, '\n'));
  }
}

TEST_CASE("an image may hold the author's symbols, but not a library's") {
  const LeanText lean(unit_of("namespace c10 {} int vprintf();", "int mine; namespace ns {}"));
  const auto check = [&](const std::string& ptx) {
    require_settled_order(symbols_in_ptx(ptx), lean);
  };
  const std::string table = ".global .align 4 .b8 __cudart_i2opi_f[24] = {1};\n";
  CHECK_NOTHROW(
      check(".visible .entry _ZN3c101kEv(\n.extern .shared .align 16 .b8 mine[];\n"
            ".func  (.param .b8 r[8]) _ZN12_GLOBAL__N_12ns1fIiEEvv(\n"
            ".global .align 1 .b8 _ZN9_INTERNAL3c105beginE[1];\n" +
            table));
  for (const std::string& ptx : Strings{
           ".func _ZN3c101fIiEEvv(", ".func _ZSt3minIiEvv()", ".global .align 1 .b8 $str[4] = {1};",
           ".extern .func  (.param .b32 r) vprintf", "// _ZZN3c101fIiEEvvE1s has been demoted",
           table + ".global .b8 __cudart_sin_cos_coeffs[8];"}) {
    CHECK_THROWS_AS(check(ptx), Unprovable);
  }
}

TEST_CASE("a pragma uses a macro only outside its strings") {
  const auto used = [](const std::string& pragma) {
    return LeanText(unit_of("#define N 2", "#pragma " + pragma + "\nint x;")).macro_in_pragma;
  };
  CHECK(used("unroll (N + 1)") == "N");
  CHECK(used("message(\"no N here\")").empty());
}

TEST_CASE("a pragma lasts unless a pop undoes it") {
  const auto lasting = [](const std::string& pragmas) {
    const std::string text = "#pragma " + replace_all(pragmas, ";", "\n#pragma ");
    return lasting_directive(Preprocessed(text)).value_or("#pragma ").substr(8);
  };
  CHECK(lasting("pack(push, 1);pack(2);pack(pop);GCC diagnostic push").empty());
  CHECK(lasting("GCC push_options;GCC target(\"avx2\");GCC pop_options").empty());
  CHECK(lasting("GCC push_options;pack(1);GCC pop_options") == "pack(1)");
  CHECK(lasting("GCC visibility push(hidden);pack(pop)") == "pack(pop)");
  CHECK(lasting("GCC visibility push(hidden)") == "GCC visibility push(hidden)");
  CHECK(lasting("weak f") == "weak f");
  CHECK(lasting("GCC push_options;GCC optimize(0);GCC pop_options") == "GCC optimize(0)");
}

TEST_CASE("a warning counts as silenced even if its pragma is popped") {
  const std::string pragmas =
      "#pragma GCC diagnostic push\n#pragma GCC diagnostic ignored \"-Wa\"\nint a;\n"
      "#pragma GCC diagnostic pop\n#pragma GCC diagnostic warning \"-Wb\"\nint b;";
  CHECK(silenced_warnings(Preprocessed(pragmas)) == Strings{"-Wa"});
}

TEST_CASE("only a macro that was there at the start counts as removed") {
  const auto removed = [](const std::string& lines) {
    const std::string text =
        "# 0 \"k.cpp\"\n# 0 \"<command-line>\"\n#define A 1\n#define B 1\n#undef B\n# 1 "
        "\"k.cpp\"\n" +
        lines;
    return removed_initial_macro(Preprocessed(text)).value_or("");
  };
  CHECK(removed("#undef A\n") == "A");
  CHECK(removed("#undef A\n#define A(x) 2\n#undef B\n#define C\n#undef C\n").empty());
}

}  // namespace kbuild
