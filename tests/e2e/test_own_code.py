"""Each source becomes an object, and each object runs the code that it was compiled with."""

import pytest
from harness import PLAIN, gpu_source, kernel, returning, run, run_python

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


@pytest.mark.parametrize(
    ("first", "second", "level"),
    [
        ([], ["-mavx512f"], 1),
        (["-mavx512f"], ["-mavx2", "-mfma"], 2),
        (["-march=x86-64-v3"], ["-march=skylake-avx512"], 2),
    ],
)
def test_a_source_in_two_tables_has_the_instructions_that_both_have(project, first, second, level):
    files = {"shared.h": SHARED, "k.cpp": returning("LEVEL * A * B", '#include "shared.h"')}
    tables = kernel("a", "cpu", list(files), cxx_flags=["-DA=10", *first])
    tables += kernel("b", "cpu", ["k.cpp"], cxx_flags=[*second, "-DB=10"])
    project.library(tables, files).build(PLAIN)
    assert project.answer() == level * 100


def test_so_has_the_host_code_of_a_gpu_source(project):
    source = "#if !defined(__AVX2__) || defined(__AVX512F__) || !defined(KEPT)\n#error\n#endif\n"
    keys = {"cuda_capabilities": ["9.0"]}
    tables = kernel("a", "cuda", ["k.cu"], cuda_flags=["-Xcompiler", "-mavx2"], **keys)
    tables += kernel("b", "cuda", ["k.cu"], cuda_flags=["-Xcompiler=-mavx512f,-DKEPT"], **keys)
    project.library(tables, {"k.cu": source}).build("library-cu130-x86_64-linux")


# Its initialiser runs first. The library's tests of the CPU then find only the features in a mask.
OLD_CPU = """
#include <cstdlib>
extern "C" unsigned __cpu_model[4];
static const char* const mask = std::getenv("FEATURES");
static const bool is_old = mask && (__builtin_cpu_init(), __cpu_model[3] &= std::atoi(mask));
"""
UP_TO_AVX2 = 0x7FF
WEIGHTS = "#include <vector>\nSTORAGE const std::vector<float> weights(64, 3);\n"


def with_wide_source(project, wide, plain, flags=("-mavx2",)):
    tables = 'src = ["plain.cpp"]\n' + kernel("k", "cpu", ["wide.cpp"], cxx_flags=list(flags))
    return project.library(tables, {"wide.cpp": wide, "plain.cpp": OLD_CPU + plain})


def answer_with(project, features):
    script = "import ctypes, sys; print(ctypes.CDLL(sys.argv[1]).answer())"
    return int(run_python(script, project.shared_object(PLAIN), env={"FEATURES": features}))


def answers_on_both_cpus(project):
    return [answer_with(project, UP_TO_AVX2), answer_with(project, 0)]


@pytest.mark.parametrize(
    ("instruction", "runs"),
    [
        ("vpbroadcastd %xmm0, %ymm0", True),
        ("vpbroadcastd %eax, %ymm0", False),
        ("vpxord %xmm17, %xmm17, %xmm17", False),
    ],
)
def test_the_instructions_decide_which_cpus_run_an_initialiser(project, instruction, runs):
    wide = f'static bool ran = [] {{ asm("{instruction}"); return true; }}();\n'
    with_wide_source(project, wide + returning("ran"), "", ["-march=x86-64-v4"]).build(PLAIN)
    assert answer_with(project, UP_TO_AVX2) == runs


@pytest.mark.parametrize(
    ("prelude", "flags"),
    [
        ("", ["-mavx2"]),
        ("", ["-mavx2", "-O1", "-fno-inline"]),
        ("", ["-mavx2", "-flto"]),
        ('#include <vector>\n#pragma GCC target("avx2")\n', ["-mavx2"]),
    ],
)
def test_a_wide_source_s_own_data_is_set_up_only_where_its_code_can_run(project, prelude, flags):
    wide = """
        #include <vector>
        __attribute__((noipa)) static int scaled(float x) { return x * 1.5F; }
        static const std::vector<int> weights(64, scaled(2));
        static int early;
        __attribute__((constructor(200))) static void start() { early = scaled(20); }
        int wide() { return weights.empty() ? -1 : early + weights[63]; }
    """
    with_wide_source(project, prelude + wide, returning("wide()", "int wide();"), flags)
    project.build(PLAIN)
    assert answers_on_both_cpus(project) == [33, -1]


def test_an_initialiser_that_a_pragma_widens_fails_the_build(project):
    source = """
        static volatile float factor = 2;
        static const float plain = factor;
        #pragma GCC push_options
        #pragma GCC target("avx2")
        struct Square { float value; Square() : value(factor * factor) {} };
        static Square square;
        float wide() { return square.value; }
        #pragma GCC pop_options
        extern "C" int answer() { return plain; }
    """
    error = with_wide_source(project, source, "", []).fail("build", "--variant", PLAIN)
    assert "a static initialiser of wide.cpp" in error and "since a pragma chooses" in error


@pytest.mark.parametrize("level", ["-O0", "-O3"])
def test_an_initialiser_that_any_cpu_can_run_always_does(project, level):
    """Baseline code has set up the inline variable by then, so the wide copy of that is idle."""
    shared = WEIGHTS.replace("STORAGE", "inline") + "void add(int (*)());\n"
    wide = "static int f() { return weights[9]; }\nstatic const bool added = (add(f), true);\n"
    plain = "static int count;\nvoid add(int (*)()) { ++count; }\n"
    plain += returning("count * 10 + weights[9]")
    with_wide_source(project, shared + wide, shared + plain, ["-mavx2", level]).build(PLAIN)
    assert answers_on_both_cpus(project) == [13, 13]


@pytest.mark.parametrize(
    ("wide", "plain", "named"),
    [
        (WEIGHTS.replace("STORAGE", "extern"), "", "weights"),
        (
            "void add(int);\nstatic volatile float x;\nstatic bool added = (add(x * x), true);",
            "int total;\nvoid add(int n) { total += n; }",
            "total",
        ),
    ],
)
def test_a_wide_initialiser_that_others_depend_on_fails_the_build(project, wide, plain, named):
    error = with_wide_source(project, wide, plain).fail("build", "--variant", PLAIN)
    assert "a static initialiser of wide.cpp" in error and f"since it uses {named}" in error
    project.edit("build.toml", "[library]\n", '[library]\ncxx-flags = ["-mavx2"]\n')
    project.build(PLAIN)


def test_relocatable_hip_code_keeps_to_one_instruction_set(project):
    keys = {"rocm_archs": ["gfx942"], "hip_flags": ["-fgpu-rdc"]}
    tables = kernel("a", "rocm", ["a.cu"], **keys)
    keys["hip_flags"] += ["-Xarch_host", "-mavx2"]
    tables += kernel("b", "rocm", ["b.cu"], **keys)
    project.library(tables, {f"{name}.cu": gpu_source(name) for name in "ab"})
    error = project.fail("build", "--variant", "library-rocm72-x86_64-linux")
    assert "joins the host code of [kernel.a], [kernel.b]" in error


def test_initialisers_are_followed_on_aarch64_too(project):
    source = """
        #include <atomic>
        static std::atomic<int> count;
        static const int first = count.fetch_add(1);
        int wide() { return first; }
    """
    table = kernel("k", "cpu", ["wide.cpp"], cxx_flags=["-march=armv8.2-a"])
    project.library('src = ["plain.cpp"]\n' + table, {"wide.cpp": source, "plain.cpp": ""})
    variant = "library-cpu-aarch64-linux"
    project.build(variant)
    assert " U getauxval" in run("nm", "--dynamic", project.shared_object(variant)).stdout
    project.edit("wide.cpp", "static std::atomic", "std::atomic")
    assert "runs `ldaddal " in project.fail("build", "--variant", variant)
