"""Each source becomes an object, and each object runs the code that it was compiled with."""

import pytest
from harness import PLAIN, kernel, returning, run

# Each copy tells which instruction set it was compiled for.
SHARED = """
#ifdef __AVX512F__
#define LEVEL 3
#elif defined(__AVX2__)
#define LEVEL 2
#else
#define LEVEL 1
#endif
#define APART __attribute__((noipa))
template <class T> APART T level() { return LEVEL; }
struct Base {
  int made;
  APART Base() : made(LEVEL) {}
  virtual ~Base() {}
  APART virtual int method() const { return LEVEL; }
};
APART inline int call(const Base& base) { return base.method(); }
APART inline int& counter() { static int count; return count; }
extern "C" APART inline int unmangled() { return LEVEL; }
__attribute__((target_clones("default", "avx512f"))) inline int cloned() { return 0; }
#define USE(name) \\
  int name() { \\
    counter() += 1 + cloned() + unmangled() - level<int>(); \\
    const Base base; \\
    return level<int>() * base.made * call(base); \\
  }
"""


def test_own_symbols_are_not_replaced_by_the_process(project):
    files = {
        "a.c": "int daylight = 7;\nint toascii(int x) { return x + 1; }\n",
        "b.cpp": returning("daylight * toascii(200)", 'extern "C" int daylight, toascii(int);'),
    }
    table = kernel("k", "cpu", list(files), cxx_flags=["-fno-builtin"])
    project.library(table, files).build(PLAIN)
    assert project.answer() == 7 * 201


@pytest.mark.parametrize("wide_by", ["flag", "option file", "pragma"])
def test_each_instruction_set_keeps_its_own_inline_code(project, wide_by):
    """None of these functions has a vector instruction, so any CPU runs them."""
    pragma = '#pragma GCC target("avx512f")\n' if wide_by == "pragma" else ""
    flags = {"flag": ["-march=x86-64-v4"], "option file": ["@/project/src/flags"], "pragma": []}
    scalar = ["-O0"]
    files = {
        "shared.h": SHARED,
        "flags": "-mavx512f",
        "wide.cpp": f'{pragma}#include "shared.h"\nUSE(wide)\n'
        "template <int N> int only_here() { return N; }\ntemplate int only_here<4>();\n",
        "middle.cpp": '#include "shared.h"\nUSE(middle)\n',
        "plain.cpp": '#include "shared.h"\nUSE(plain)\nint wide(), middle();\n'
        "template <int N> int only_here();\n"
        'extern "C" int answer() {\n'
        "  const int levels = plain() * 10000 + middle() * 100 + wide();\n"
        "  return levels * 100 + counter() * 10 + only_here<4>();\n}\n",
    }
    tables = kernel(
        "a", "cpu", ["wide.cpp", "shared.h", "flags"], cxx_flags=scalar + flags[wide_by]
    )
    tables += kernel("b", "cpu", ["middle.cpp"], cxx_flags=[*scalar, "-mavx2"])
    project.library(tables + kernel("c", "cpu", ["plain.cpp"]), files).build(PLAIN)
    assert project.answer() == 1_08_27_3_4


def test_baseline_code_takes_the_cxx_library_s_copy(project):
    """C++17 leaves std::string's functions to the library, while C++20 compiles its own."""
    text = "#include <string>\nstd::string NAME(const std::string& a) { return a.substr(1) + a; }\n"
    files = {"wide.cpp": text.replace("NAME", "wide"), "plain.cpp": text.replace("NAME", "plain")}
    tables = kernel("a", "cpu", ["wide.cpp"], cxx_flags=["-O0", "-std=c++20", "-mavx512f"])
    tables += kernel("b", "cpu", ["plain.cpp"], cxx_flags=["-O0", "-std=c++17"])
    project.library(tables, files).build(PLAIN)
    listing = run("nm", "--dynamic", "--demangle", project.shared_object(PLAIN)).stdout
    assert any(" U " in line and "::substr(" in line for line in listing.splitlines())


def test_any_two_paths_give_two_objects(project):
    names = [
        "a b.c",
        "a_b.c",
        "a:b.c",
        "d e/x.c",
        "d_e/x.c",
        "x.c",
        "x.c.o/y.c",
        "p..q.c",
        "p__q.c",
    ]
    files = {name: f"int part{i}(void) {{ return {1 << i}; }}\n" for i, name in enumerate(names)}
    calls = [f"part{i}()" for i in range(len(names))]
    files["sum.cpp"] = returning(" + ".join(calls), f'extern "C" int {", ".join(calls)};')
    project.library(kernel("k", "cpu", list(files)), files).build(PLAIN)
    assert project.answer() == (1 << len(names)) - 1
