"""A --dev build takes the short way where it can, with the release build's machine code."""

import json
import sys

import pytest
from differential import compare_dev
from editable import EDITS, EditableProgram
from harness import CUDA, ROCM7, failing_once, gpu_source, kernel, returning, write_program
from host_view import build_recorder, host_view
from readers import dynamic_tags, function_code, machine_code, returned_constant

LIBRARY_CUDA = "library-cu130-x86_64-linux"
LIBRARY_ROCM = "library-rocm72-x86_64-linux"
GPUS = [(LIBRARY_CUDA, "cuda", "sm_90"), (LIBRARY_ROCM, "rocm", "gfx942")]
HOST_STEPS = {"preprocess", "cudafe++", "host", "compile", "portability"}


def steps_run(result):
    return {name for name, count in result["steps"].items() if count.get("run")}


def dev(project, *options, variant=LIBRARY_CUDA, env=None):
    return project.build(variant, "--dev", "--gpu-arch=sm_90", *options, env=env)


@pytest.fixture(scope="session")
def recorder(make_project, tmp_path_factory):
    return build_recorder(make_project(tmp_path_factory.mktemp("recorder")))


@pytest.mark.parametrize(
    ("backend", "edits"),
    [
        ("cuda", ["unrolling", "printf", "instantiation", "library call", "host branch"]),
        ("cuda", ["static initialiser", "specialisation", "template argument", "deduced type"]),
        ("rocm", ["added line", "device function", "header"]),
        ("rocm", ["self-registering class", "layout"]),
    ],
)
def test_edits_keep_the_machine_code_and_leave_no_stale_host_code(
    project, recorder, backend, edits
):
    program = EditableProgram(backend, 2, edits=edits)
    program.tricks, program.lines, program.archs = [], [], program.archs[:1]
    taken, differing = compare_dev(project, program, recorder)
    assert differing == []
    assert [(edit, "host_reused" in used) for edit, used in taken[1:]] == [
        (edit, EDITS[edit]) for edit in edits
    ]
    assert any("device_unit" in used for _, used in taken) == any(EDITS[edit] for edit in edits)


@pytest.mark.parametrize(("variant", "backend"), [(CUDA, "cuda"), (ROCM7, "rocm")])
def test_a_kernel_under_dispatch_macros_reads_no_header_again(project, variant, backend):
    source = """
        #include <cuda_runtime.h>
        #include <ATen/Dispatch.h>
        #ifdef USE_ROCM
        #endif
        namespace {
        template <class T> __global__ void scale(T* x) {
          extern __shared__ float cells[];
          cells[0] = x[0];
          x[threadIdx.x] *= 2;
        }
        }
        void run(at::ScalarType type, void* x, cudaStream_t stream) {
          AT_DISPATCH_FLOATING_TYPES_AND_HALF(type, "scale", [&] {
            TORCH_CHECK(x != nullptr, "no data");
            TORCH_INTERNAL_ASSERT(stream != nullptr);
            scale<<<1, 32, 0, stream>>>(static_cast<scalar_t*>(x));
          });
        }
    """
    selection = (variant, "--gpu-arch=sm_90,gfx942")
    project.torch(kernel("k", backend, ["k.cu"]), {"k.cu": source}).build(*selection, "--dev")
    project.edit("k.cu", "*= 2;", "*= 2;\n x[threadIdx.x] += 1;")
    project.edit("k.cu", "cells", "tile")
    result = project.build(*selection, "--dev")
    assert not steps_run(result) & HOST_STEPS
    assert result["speedups"]["device_unit"] == 1
    short = machine_code(project.shared_object(variant))
    project.build(*selection, "--plain")
    assert short == machine_code(project.shared_object(variant))


@pytest.mark.parametrize(
    ("before", "edit", "reason"),
    [
        ("int line() { return __LINE__; }", ("= 2;", "= 2;\n"), "the edit may reach it"),
        ("#include <cmath>", ("<cmath>", "<array>"), "its includes have changed"),
        ("#define WIDE 1\n#include <array>", ("WIDE 1", "WIDE 2"), "or a macro before one"),
        ("int unique = __COUNTER__;", ("= 2", "= 3"), "k.cu uses __COUNTER__"),
        (
            "template <int N> __device__ int used;\n__global__ void other() { used<1> = 1; }",
            ("used<1> = 1;", "used<2> = 1;"),
            "it registers other kernels or variables",
        ),
    ],
)
def test_explain_names_what_takes_the_longer_way(project, before, edit, reason):
    project.library(kernel("k", "cuda", ["k.cu"]), {"k.cu": f"{gpu_source()}{before}\n"})
    dev(project)
    project.edit("k.cu", *edit)
    options = ("--variant", LIBRARY_CUDA, "--dev", "--gpu-arch=sm_90", "--explain", "--json")
    result = project.kbuild("build", *options)
    assert reason in result.stderr
    assert json.loads(result.stdout)["speedups"]["host_reused"] == 0


@pytest.mark.parametrize(
    ("captures", "on_host", "keeps_host"),
    [
        ("", "", True),
        ("n", "", True),
        ("=", "", False),
        ("", "*x = scale(*x);", False),
        ("n", "if (n > 99) *x = scale(2);", False),
        ("", "kept = scale;", False),
    ],
)
def test_a_lambda_is_device_code_unless_the_host_can_call_it(
    project, captures, on_host, keeps_host
):
    source = f"""
        template <class F> __global__ void apply(F f, float* x) {{ *x = f(*x); }}
        float (*kept)(float);
        void run(float* x, int n) {{
          auto scale = [{captures}] __host__ __device__(float y) -> float {{ return y * 3; }};
          apply<<<1, 1>>>(scale, x);
          {on_host}
        }}
    """
    table = kernel("k", "cuda", ["k.cu"], cuda_flags=["--extended-lambda"])
    dev(project.library(table, {"k.cu": source}))
    project.edit("k.cu", "return y * 3;", "y += 5;\n return y * 3;")
    assert dev(project)["speedups"]["host_reused"] == keeps_host
    if keeps_host:
        short = machine_code(project.shared_object(LIBRARY_CUDA))
        project.build(LIBRARY_CUDA, "--gpu-arch=sm_90", "--plain")
        assert short == machine_code(project.shared_object(LIBRARY_CUDA))


def test_a_vendor_library_is_linked_once_an_edit_calls_it(project):
    source = f"#include <cuda.h>{gpu_source()}int start() {{ return 0; }}\n"
    dev(project.torch(kernel("k", "cuda", ["k.cu"]), {"k.cu": source}), variant=CUDA)
    assert "libcuda.so.1" not in dynamic_tags(project.shared_object(CUDA), "needed")
    project.edit("k.cu", "return 0;", "return cuInit(0);")
    dev(project, variant=CUDA)
    assert "libcuda.so.1" in dynamic_tags(project.shared_object(CUDA), "needed")


def test_a_header_that_a_flag_includes_is_never_stale(project):
    flags = ["-include", "/project/src/first.h"]
    files = {"k.cu": gpu_source() + returning("VALUE"), "first.h": "#define VALUE 1\n"}
    dev(project.library(kernel("k", "cuda", list(files), cuda_flags=flags), files))
    dev(project.write({"first.h": "#define VALUE 7\n"}))
    assert returned_constant(project.shared_object(LIBRARY_CUDA), "answer") == 7


@pytest.mark.parametrize(("variant", "backend", "arch"), GPUS)
@pytest.mark.parametrize("typo", ["*= tow;", "*= (2;"])
def test_a_typo_is_reported_once_and_costs_no_host_code(project, variant, backend, arch, typo):
    options = ("build", "--variant", variant, "--dev", "--gpu-arch", arch, "--json")
    project.library(kernel("k", backend, ["k.cu"]), {"k.cu": gpu_source()}).kbuild(*options)
    project.edit("k.cu", "*= 2;", typo)
    said = project.fail(*options)
    assert "\nk.cu(3): error" in said or "\nk.cu:3:" in said
    assert said.count("failed with status") == 1
    project.edit("k.cu", typo, "*= 5;")
    assert json.loads(project.kbuild(*options).stdout)["speedups"]["host_reused"] == 1


@pytest.mark.parametrize("step", ["cicc", "cudafe++", "ptxas"])
def test_an_error_in_shortened_text_alone_fails_nothing(project, tmp_path, step):
    project.torch(
        kernel("k", "cuda", ["k.cu"]), {"k.cu": f"#include <c10/util/Half.h>{gpu_source()}"}
    )
    env = failing_once(tmp_path, step)
    dev(project, variant=CUDA, env=env)
    assert (tmp_path / "has-failed").exists()
    short = machine_code(project.shared_object(CUDA))
    project.build(CUDA, "--gpu-arch=sm_90", "--plain")
    assert short == machine_code(project.shared_object(CUDA))


ANONYMOUS = "#include <c10/macros/Macros.h>\n#define ENTRY int C10_ANONYMOUS_VARIABLE(entry);\n"
SKIPPED_TWICE = '#include "sub/both.h"\n'
TABLES = """#include <c10/util/Exception.h>
#include <cstdio>
template <int N> __device__ void trace() { printf(N == 1 ? "trace a" : "trace b"); }
template <int N> __device__ float row(int i) { static const float r[] = {N, 2, 5, 7}; return r[i]; }
template <int N> __global__ void fill(float* x) { *x = N; }
template <int N> void launch(cudaStream_t s) { fill<N><<<1, 4, 0, s>>>(nullptr); }
void launch_both(cudaStream_t s) { launch<1>(s); fill<2><<<1, 4, 0, s>>>(nullptr); }
"""
LONG_NAMES = f"""template <int N, class Next> struct Tile {{}};
template <int N> struct Nest {{ using type = Tile<N, typename Nest<N - 1>::type>; }};
template <> struct Nest<0> {{ using type = void; }};
template <int N, class> __device__ float cell(int i) {{
  static const float cells[] = {{N, 2, 5, 7}};
  return cells[i];
}}
{TABLES}"""
CHOICES = f"{TABLES}void (*const table[])(float*) = {{fill<5>, fill<4>}};"
FAILS = """#include <c10/util/Exception.h>
static void fail() { TORCH_CHECK(false); }
constexpr int half_of(int n) { if (n % 2 != 0) fail(); return n / 2; }
"""
COUNTED = """#include <cuda_runtime.h>
#include <c10/util/complex.h>
#include <sstream>
std::string describe(int n) { std::ostringstream text; text << n; return text.str(); }
inline __device__ float total;
void find(void** address) { (void)cudaGetSymbolAddress(address, total); }
__global__ void count() { atomicAdd(&total, 1.f); }
"""
HEAVY_HOST = """#include <map>
#include <sstream>
std::string describe(std::map<int, int>& m) { std::ostringstream o; o << m[0]; return o.str(); }
struct Options { int warps, stages; };
int threads_for(const Options& options) { return options.warps * 32; }
"""
HOST_VALUES = [
    "int threads = threads_for({4, 2});",
    "int threads{threads_for({4, 2})};",
    "int threads(int most = threads_for({4, 2})) { return most; }",
    "#include <chrono>\nusing namespace std::chrono_literals;\nauto threads = 500ms;",
    "template <class F> int run(F f) { return f(); }\nint threads = run([] { return 4; });",
]
# Torch specialises this trait for at::Half, which is the same class.
HALF_TRAIT = "c10::guts::is_fundamental<c10::Half>::value"
SAME_NAME = '#include "float.h"\n#include "float.h"\n#include <float.h>\n'


@pytest.mark.parametrize(
    ("backend", "start", "edit"),
    [
        ("cuda", f"{ANONYMOUS}ENTRY // more", ("// more", "ENTRY")),
        ("cuda", f"{SAME_NAME}#ifndef FLT_DIG\n#define FLT_DIG 1\n#endif", ("= 2", "= FLT_DIG")),
        ("cuda", "template <class T> __device__ T gain = 3;", ("= 2", "= gain<float>")),
        (
            "rocm",
            "#define TURNS 4",
            ("x[", "\n#pragma unroll TURNS\nfor (int i = 0; i < 8; ++i) x["),
        ),
        ("cuda", SKIPPED_TWICE, ("= 2;", '= 2;\n#if __has_include("own.h")\n*x = 7;\n#endif\n')),
        ("cuda", TABLES, ("= N;", "= row<N>(*x);")),
        ("cuda", TABLES, ("= N;", "= N; trace<N>();")),
        ("cuda", TABLES, ("= N;", "= N; static const float w[] = {N, 2, 5}; *x += w[int(*x)];")),
        ("cuda", LONG_NAMES, ("= N;", "= cell<N, Nest<150>::type>(*x);")),
        (
            "rocm",
            f"#include <cuda_runtime.h>\n{CHOICES}",
            ("= N;", "= N; float* table = x; ++*table;"),
        ),
        ("cuda", "#include <regex>\nvoid check(char* s) { std::regex{s}; }", ("= 2", "= 3")),
        ("cuda", f"{ANONYMOUS}#define C10_CONCATENATE_IMPL(s1, s2) s1##s2", ("= 2", "= 3")),
        *(
            ("rocm", f"{HEAVY_HOST}{host}", ("x[threadIdx.x]", "int threads = 1; x[threads]"))
            for host in HOST_VALUES
        ),
        ("cuda", "#include <c10/util/typeid.h>", ("= 2;", f"= 2 + {HALF_TRAIT};")),
        ("cuda", "// macro", ("// macro", '#define USAGE R"(usage: \\\n twice x)"')),
        ("rocm", COUNTED, ("atomicAdd(&total, 1.f);", "")),
        ("cuda", FAILS, ("= 2;", "= std::integral_constant<int, half_of(8)>::value;")),
        (
            "cuda",
            f"{TABLES}__global__ void pick(void** x) {{ *x = (void*)fill<3>; }}",
            ("(void*)fill<3>", "x"),
        ),
        ("cuda", '__global__ void above(int* x) { *x = 1; }\n#line 1 "<made>"', ("= 1", "= 7")),
        ("rocm", "#define IS_FIRST(i) ((i) == 0)", ("x[", "if (IS_FIRST(*x)) x[")),
        ("rocm", "#define LOAD(p) ((p) ? *(p) : 0)", ("= 2;", "= 2; int a[]{1}; *x += LOAD(a);")),
    ],
)
def test_an_edit_gives_the_code_and_the_silence_of_plain(project, recorder, backend, start, edit):
    variant, arch = {"cuda": (CUDA, "sm_90"), "rocm": (ROCM7, "gfx942")}[backend]
    source = f'{start}{gpu_source()}extern "C" void host_view() {{}}\n'
    files = {"k.cu": source, "float.h": "#pragma once\n", "sub/own.h": "#pragma once\n"}
    files["sub/both.h"] = '#include "own.h"\n#include "own.h"\n'
    selection = ("--variant", variant, "--gpu-arch", arch)
    project.torch(kernel("k", backend, list(files)), files).kbuild("build", *selection, "--dev")
    project.edit("k.cu", *edit)
    said = project.kbuild("build", *selection, "--dev").stderr
    assert "error" not in said and "warning" not in said

    def seen():
        library = project.shared_object(variant)
        return machine_code(library), host_view(library, recorder)

    short = seen()
    project.kbuild("build", *selection, "--plain")
    assert short == seen()


def test_a_macro_that_only_the_toolchain_tests_counts_as_used(project):
    source = f"#undef NDEBUG\n#define NDEBUG\n#include <cassert>{gpu_source()}"
    table = kernel("k", "rocm", ["k.cu"], hip_flags=["-Wunused-macros"])
    project.library(table, {"k.cu": source})
    said = project.kbuild("build", "--variant", LIBRARY_ROCM, "--dev", "--gpu-arch=gfx942").stderr
    assert "warning" not in said


def test_an_edit_that_redefines_a_toolchain_s_macro_is_warned_of(project):
    source = f"#include <cfloat>{gpu_source()}"
    dev(project.library(kernel("k", "cuda", ["k.cu"]), {"k.cu": source}))
    project.write({"k.cu": source + "#define FLT_DIG 1\n"})
    said = project.kbuild("build", "--variant", LIBRARY_CUDA, "--dev", "--gpu-arch=sm_90").stderr
    assert "redefined" in said and "include/float.h" in said


@pytest.mark.parametrize(("variant", "backend", "arch"), GPUS)
def test_an_explicit_instantiation_serves_other_sources(project, recorder, variant, backend, arch):
    user = """#include <cstdio>
        #include <deque>
        extern template class std::deque<int>;
        extern "C" void host_view() {
          std::deque<int> queue(999, 7);
          while (queue.size() > 1) queue.pop_front();
          printf("%d", queue.front());
        }
    """
    files = {"k.cu": f"#include <deque>{gpu_source()}template class std::deque<int>;\n"}
    project.library(kernel("k", backend, ["k.cu", "user.cu"]), {**files, "user.cu": user})
    project.build(variant, "--dev", "--gpu-arch", arch)
    assert host_view(project.shared_object(variant), recorder)[1] == ["7"]


def test_clang_still_tells_a_header_s_unused_constant_from_the_source_s(project):
    source = f'#include "k.h"{gpu_source()}constexpr int in_source = 1;\n'
    files = {"k.cu": source, "k.h": "constexpr int in_header = 1;\n"}
    project.library(kernel("k", "rocm", list(files), hip_flags=["-Wall"]), files)
    said = project.kbuild("build", "--variant", LIBRARY_ROCM, "--dev", "--gpu-arch=gfx942").stderr
    assert "in_source" in said and "in_header" not in said


@pytest.mark.parametrize("options", [["--dev"], []])
def test_a_warning_that_a_macro_may_excuse_comes_only_from_the_source(project, options):
    source = f"#include <c10/util/Half.h>{gpu_source()}#define PAD 0\n"
    source += "void excused(char* x) { memset(x, 255, PAD); }\n"
    source += "void wrong(char* x) { memset(x, 254, 0); }\n"
    project.torch(kernel("k", "rocm", ["k.cu"]), {"k.cu": source})
    said = project.kbuild("build", "--variant", ROCM7, "--gpu-arch=gfx942", *options).stderr
    assert "254" in said and "255" not in said


@pytest.mark.parametrize("warning", ["-Wsign-conversion", "-Wmaybe-uninitialized"])
def test_a_line_number_brings_no_warning(project, warning):
    source = f"""{gpu_source()}
        static void fail(int* status, const char*, unsigned long line) {{ *status = (int)line; }}
        static bool pick(int n, int* out) {{
          int status = 0;
          if (n <= 0) fail(&status, __FILE__, __LINE__); else *out = n;
          return status;
        }}
        int use(int n) {{ int got; return pick(n, &got) ? -1 : printf("%d", got); }}
    """
    source = "#include <cstdio>" + source
    table = kernel("k", "cuda", ["k.cu"], cuda_flags=[f"-Xcompiler={warning}"])
    project.library(table, {"k.cu": source})
    result = project.kbuild("build", "--variant", LIBRARY_CUDA, "--dev", "--gpu-arch=sm_90")
    assert "warning" not in result.stderr


def test_a_forced_header_may_come_to_be_included(project, recorder):
    files = {
        "k.cu": f'#include <cstdio>{gpu_source()}extern "C" void host_view() {{}}\n',
        "once.h": '#pragma once\n#include <cstdio>\nstatic int once = puts("started");\n',
    }
    flags = ["-include", "/project/src/once.h"]
    dev(project.library(kernel("k", "cuda", list(files), cuda_flags=flags), files))
    project.write({"k.cu": files["k.cu"] + '#include "once.h"\n'})
    result = project.kbuild("build", "--variant", LIBRARY_CUDA, "--dev", "--gpu-arch=sm_90")
    assert "error" not in result.stderr
    assert host_view(project.shared_object(LIBRARY_CUDA), recorder)[1] == ["started"]


@pytest.mark.parametrize(("variant", "backend", "arch"), GPUS)
@pytest.mark.parametrize(
    ("line", "keeps_host"),
    [
        ("__LINE__", True),
        ("__builtin_LINE()", False),
        ("std::integral_constant<int, Site{__FILE__, __LINE__}.line>::value", False),
    ],
)
def test_a_line_added_to_a_kernel_moves_the_lines_below(
    project, recorder, variant, backend, arch, line, keeps_host
):
    source = f"#include <cstdio>\n#include <type_traits>{gpu_source()}"
    source += "struct Site { const char* file; int line; };\n"
    source += f'extern "C" void host_view() {{ printf("%.0s%d", __FILE__, {line}); }}\n'
    selection = (variant, "--dev", "--gpu-arch", arch)
    project.library(kernel("k", backend, ["k.cu"]), {"k.cu": source}).build(*selection)
    project.edit("k.cu", "*= 2;", "*= 3;\n")
    assert project.build(*selection)["speedups"]["host_reused"] == keeps_host
    assert host_view(project.shared_object(variant), recorder)[1] == ["8"]


@pytest.mark.parametrize(("variant", "backend", "arch"), GPUS)
def test_a_constant_from_a_line_stays_a_constant(project, recorder, variant, backend, arch):
    source = f"""#include <cstdio>{gpu_source()}
        constexpr int id(const char*, int line) {{ return line; }}
        extern "C" void host_view() {{
          const int site = id(__FILE__, __LINE__);
          auto get = [=] {{ return site; }};
          switch (get()) {{
            case 0: static int skipped = id(__FILE__, __LINE__); break;
            default: printf("%zu %d", sizeof get, skipped - site);
          }}
        }}
    """
    project.library(kernel("k", backend, ["k.cu"]), {"k.cu": source})
    project.build(variant, "--dev", "--gpu-arch", arch)
    assert host_view(project.shared_object(variant), recorder)[1] == ["1 3"]


def test_a_static_that_sources_share_has_its_line(project, recorder):
    shared = "struct Site { const char* file; int line; };\n"
    shared += "inline Site& site() { static Site here{__FILE__, __LINE__}; return here; }\n"
    view = '#include <cstdio>\nextern "C" void host_view() { printf("%d", site().line); }\n'
    files = {
        "site.h": shared,
        "k.cu": f'#include "site.h"{gpu_source()}int line() {{ return site().line; }}\n',
        "z.cpp": f'#include "site.h"\n{view}',
    }
    dev(project.library(kernel("k", "cuda", list(files)), files))
    assert host_view(project.shared_object(LIBRARY_CUDA), recorder)[1] == ["2"]


def test_a_column_that_clang_reports_moves_too(project, recorder):
    source = f"#include <cstdio>{gpu_source()}"
    source += 'extern "C" void host_view() { printf("%d", __builtin_COLUMN()); }\n'
    selection = (LIBRARY_ROCM, "--dev", "--gpu-arch=gfx942")
    project.library(kernel("k", "rocm", ["k.cu"]), {"k.cu": source}).build(*selection)
    project.edit("k.cu", "{ printf", "{   printf")
    project.build(*selection)
    assert host_view(project.shared_object(LIBRARY_ROCM), recorder)[1] == ["46"]


def test_a_lambda_that_clang_names_by_its_place_moves_too(project, recorder):
    source = f"#include <cstdio>{gpu_source()}"
    source += "template <class F> void say(F) { puts(__PRETTY_FUNCTION__); }\n"
    source += 'extern "C" void host_view() { say([] {}); }\n'
    selection = (LIBRARY_ROCM, "--dev", "--gpu-arch=gfx942")
    project.library(kernel("k", "rocm", ["k.cu"]), {"k.cu": source}).build(*selection)
    project.edit("k.cu", "*= 2;", "*= 3;\n")
    project.build(*selection)
    (said,) = host_view(project.shared_object(LIBRARY_ROCM), recorder)[1]
    assert "k.cu:7:35)" in said


def test_it_is_marked_refused_for_release_and_replaced(project, tmp_path):
    project.library(kernel("k", "cuda", ["k.cu"]), {"k.cu": gpu_source()}).commit()
    marked = dev(project, "--unique-id=mine")["variants"][0]["id"]
    assert project.metadata(LIBRARY_CUDA)["provenance"]["kbuild"]["dev"] is True
    write_program(tmp_path / "bin/cosign", "exit 1")
    env = {
        "PATH": f"{tmp_path}/bin:/usr/bin:/bin",
        "HF_ENDPOINT": "http://127.0.0.1:9",
        "HF_TOKEN": "x",
    }
    for command in (
        ["package", "--out=dist"],
        ["sign"],
        ["upload", "--repo-id=a/b", "--dry-run"],
        ["verify"],
    ):
        assert "is a --dev build" in project.fail(*command, env=env)
    release = project.build(LIBRARY_CUDA, "--gpu-arch=sm_90", "--unique-id=mine")
    assert release["compiles"] == {"run": 1, "cached": 0}
    assert release["variants"][0]["id"] != marked
    assert "dev" not in project.metadata(LIBRARY_CUDA)["provenance"]["kbuild"]
    assert "neither --plain" in project.fail("build", "--dev", "--plain", status=2)


def test_it_builds_one_variant_for_the_local_gpu(project, tmp_path):
    tables = kernel("g", "cuda", ["k.cu"]) + kernel("c", "cpu", ["k.cpp"])
    project.library(tables, {"k.cu": gpu_source(), "k.cpp": returning(1)})
    choices = ("--variant", LIBRARY_CUDA, "--variant", "library-cpu-*")

    def built(listing, *options):
        write_program(tmp_path / "bin/nvidia-smi", f"printf '{listing}'")
        env = {"PATH": f"{tmp_path}/bin:/usr/bin:/bin"}
        (variant,) = project.json("build", "--dev", *choices, *options, env=env)["variants"]
        return variant["backend"], variant["archs"]

    assert built("8.9\\n8.9\\n") == ("cuda", ["8.9"])
    assert built("8.9\\n", "--gpu-arch=sm_90") == ("cuda", ["9.0"])
    assert built("No devices were found\\n") == ("cpu", [])
    env = {"PATH": f"{tmp_path}/bin:/usr/bin:/bin"}
    assert "--gpu-arch" in project.fail("build", "--dev", *choices[:2], status=2, env=env)


def test_host_code_is_optimised_as_for_a_release(project):
    # Only a high level vectorises this.
    loop = 'extern "C" void answer(float* x, int n) { for (int i = 0; i < n; ++i) x[i] += x[i]; }\n'
    project.library(kernel("k", "cuda", ["k.cu"]), {"k.cu": loop})
    dev(project)
    short = function_code(project.shared_object(LIBRARY_CUDA), "answer")
    project.build(LIBRARY_CUDA, "--gpu-arch=sm_90")
    assert short == function_code(project.shared_object(LIBRARY_CUDA), "answer")


def test_test_runs_a_dev_build_whose_source_needs_the_id(project):
    binding = """
        #include <c10/util/Exception.h>
        #include "registration.h"
        extern "C" const char* own_id() { return STRINGIFY(TORCH_EXTENSION_NAME); }
        REGISTER_EXTENSION(TORCH_EXTENSION_NAME)
    """
    test = """
import ctypes, os, demo._ops
def test_id():
    name = os.environ["KBUILD_OPS_ID"]
    own_id = ctypes.CDLL(getattr(demo._ops, name).__file__).own_id
    own_id.restype = ctypes.c_char_p
    assert "_dev" in name and own_id().decode() == name
"""
    files = {"k.cpp": returning(1), "torch-ext/binding.cpp": binding, "tests/test_id.py": test}
    project.torch(kernel("k", "cpu", ["k.cpp"]), files)
    result = project.kbuild("test", "--dev", "--backend=cpu", "--for-python", sys.executable)
    assert "1 passed" in result.stdout
