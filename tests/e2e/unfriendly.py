"""Writes seeded programs that try to tell each speed-up from the compiler itself.

A program is a few tricks. Each adds to a header that the source starts with, to the source, and to
the sum that its function or kernel stores, so that a trick that goes wrong changes the object.
"""

import random
from dataclasses import dataclass, field

from harness import CPU, CUDA, OLD_CUDA, ROCM, ROCM7, kernel


@dataclass
class Trick:
    name: str
    term: str = "0"
    header: str = ""
    body: str = ""
    includes: tuple = ()
    files: dict = field(default_factory=dict)
    flags: tuple = ()
    # Most tricks leave a speed-up sound. One that does not should switch it off.
    hostile: bool = False


BLOCK = "struct Block { char scale; int value; };"
THIRD = "FN float third(float x) { return x / 3.0f + x * x; }"


def pragma(name, header, body, term, hostile=True):
    return Trick(name, term, header, body, hostile=hostile)


ANYWHERE = [
    Trick("counter", "first + __COUNTER__", "enum { first = __COUNTER__ + 7 * __COUNTER__ };"),
    Trick("line", "HERE + header_line", "#define HERE __LINE__\nenum { header_line = HERE };"),
    Trick("level", "level + sizeof(__BASE_FILE__)", "enum { level = __INCLUDE_LEVEL__ };"),
    Trick(
        "has-include",
        "EXTRA",
        '#if __has_include("extra.h")\n#include "extra.h"\n#else\n#define EXTRA 1\n#endif',
    ),
    Trick(
        "probe-in-macro",
        "TUNED",
        "#define HAVE(name) __has_include(<name.h>)\n"
        "#if HAVE(tuning)\n#define TUNED 2\n#else\n#define TUNED 1\n#endif",
        files={"late/tuning.h": ""},
    ),
    Trick(
        "pasted-probe",
        "PASTED",
        "#define JOINED(a, b) a##b\n#define WORDS(a) #a\n#define HEADER(a) WORDS(a.h)\n"
        "#if JOINED(__ha, s_include)(HEADER(pasted))\n#define PASTED 2\n"
        "#else\n#define PASTED 1\n#endif",
        files={"pasted.h": ""},
    ),
    Trick(
        "include-next",
        "LAYERED",
        "#include <layered.h>",
        files={
            "early/layered.h": "#include_next <layered.h>\n#define LAYERED (2 * LATE)\n",
            "late/layered.h": "#define LATE 21\n",
        },
    ),
    Trick(
        "pushed-macro",
        "SAVED",
        '#define SAVED 3\n#pragma push_macro("SAVED")\n#undef SAVED\n#define SAVED 4',
        '#pragma pop_macro("SAVED")',
    ),
    Trick(
        "read-twice",
        "once + ROUND",
        '#include "once.h"\n#include "twice.h"',
        '#include "once.h"\n#include "twice.h"',
        files={
            "once.h": "#pragma once\nenum { once = 5 };\n",
            "twice.h": "#ifndef ROUND\n#define ROUND 1\n"
            "#else\n#undef ROUND\n#define ROUND 2\n#endif\n",
        },
    ),
    Trick(
        "own-adl",
        "pick(mine::Tag{}) + late(mine::Tag{})",
        "namespace mine { struct Tag {}; FN int pick(Tag) { return 2; } }\n"
        "template <class T> FN int pick(T) { return 1; }\n"
        "template <class T> FN int late(T tag) { return found_later(tag); }",
        "namespace mine { FN int found_later(Tag) { return 9; } }",
    ),
    Trick(
        "option-file",
        "FROM_FILE",
        files={"options.txt": "-DFROM_FILE=6\r\n"},
        flags=("@/project/src/options.txt",),
    ),
    pragma(
        "closed-pack",
        "#pragma pack(push, 1)\nstruct Tight { char a; int b; };\n#pragma pack(pop)",
        "struct Loose { char a; int b; };",
        "sizeof(Tight) * sizeof(Loose)",
        hostile=False,
    ),
]

OPEN_PACKS = [
    ("pack-push", "#pragma pack(push, 1)"),
    ("pack", "#pragma pack(2)"),
    ("pack-by-macro", '#define TIGHT _Pragma("pack(1)")\nTIGHT'),
]

ON_CPU = [
    *(pragma(name, text, BLOCK, "sizeof(Block)") for name, text in OPEN_PACKS),
    pragma("optimize", '#pragma GCC optimize("fast-math")', THIRD, "third(x)"),
    pragma(
        "closed-optimize",
        '#pragma GCC push_options\n#pragma GCC optimize("O0")\n'
        "inline int slow(int x) { return x * 5; }\n#pragma GCC pop_options",
        "",
        "slow(x) * 3.1f",
    ),
    pragma(
        "optimize-attribute",
        '__attribute__((optimize("fast-math"))) inline int loose(int x) { return x * 5; }',
        "_Complex float ratio(_Complex float a, _Complex float b) { return a / b; }",
        "loose(x)",
    ),
    pragma("undefined", "#undef NDEBUG", "#include <cassert>", "(assert(x > 1), 1)"),
    pragma("target", '#pragma GCC target("avx2,fma")', "", "x * x + x"),
    pragma("visibility", "#pragma GCC visibility push(hidden)", "int shown = 1;", "shown"),
    pragma("weak", "#pragma weak maybe", 'extern "C" int maybe() { return 1; }', "maybe()"),
    pragma(
        "closed-target",
        '#pragma GCC push_options\n#pragma GCC target("avx2")\n'
        "inline float wide(float x) { return x * 5; }\n#pragma GCC pop_options",
        "",
        "wide(x)",
        hostile=False,
    ),
    Trick(
        "templates",
        "sorted_first(x)",
        "template <class T> T sorted_first(T x) {\n"
        "  std::vector<T> all(9, x);\n  std::map<int, std::string> names{{1, std::to_string(x)}};\n"
        "  std::sort(all.begin(), all.end());\n  return all.at(names[1].size());\n}",
        includes=("algorithm", "map", "string", "vector"),
    ),
    Trick(
        "own-text", "0", body='asm(".section .rodata\\n.incbin \\"/project/src/k.cpp\\"\\n.text");'
    ),
    Trick(
        "debug-in-option-file",
        files={"debug.txt": "-g"},
        flags=("@../project/src/debug.txt",),
        hostile=True,
    ),
]

HALF = ("c10/util/Half.h",)
OWN_LOAD = "template <class T> FN float load(T* p) { return static_cast<float>(*p); }"

ON_GPU = [
    *(Trick(name, "sizeof(Block)", text, BLOCK) for name, text in OPEN_PACKS[:1]),
    # c10::load wins by its argument, and rounds the product to half precision.
    Trick(
        "torch-adl",
        "load(halves(out)) * load(halves(out) + 1)",
        "FN const c10::Half* halves(float* p) { return reinterpret_cast<c10::Half*>(p); }",
        OWN_LOAD,
        includes=(*HALF, "c10/util/Load.h"),
    ),
    Trick(
        "torch-operators",
        "c10::Half(x) * 0.1 + c10::Half(x) / 3 + -c10::Half(x)",
        includes=HALF,
    ),
    Trick(
        "torch-specialisation",
        "std::numeric_limits<c10::BFloat16>::digits + std::numeric_limits<c10::BFloat16>::radix",
        includes=("c10/util/BFloat16.h",),
    ),
    Trick(
        "torch-using",
        "opened::rounded(5, 2)",
        body="template <class A, class B> FN int ceil_div(A, B) { return -1; }\n"
        "namespace opened { using namespace at;\n"
        "FN int rounded(int a, int b) { return ceil_div(a, b); } }",
        includes=("type_traits", "ATen/ceil_div.h"),
    ),
    Trick(
        "torch-detected",
        "has_from_bits<c10::Half>(0)",
        body="template <class T> FN auto has_from_bits(int) -> decltype(T::from_bits(), 0) "
        "{ return 4; }\ntemplate <class T> FN int has_from_bits(long) { return 8; }",
        includes=HALF,
    ),
    Trick(
        "torch-macro",
        "TORCH_SAYS",
        body="#ifdef C10_WARP_SIZE\n#define TORCH_SAYS 1\n#else\n#define TORCH_SAYS 2\n#endif",
        includes=("c10/macros/Macros.h",),
    ),
    Trick(
        "implicit-names",
        "unpacked(x)",
        body="FN float unpacked(float x) {\n  const auto [a, b] = std::tuple<float, int>(x, 2);\n"
        "  for (const int i : {1, 2}) x += i;\n  return a * b + x;\n}",
        includes=("tuple", "c10/macros/Macros.h"),
    ),
    Trick(
        "per-architecture",
        "ARCH_VALUE",
        '#if __CUDA_ARCH__ == 800 || defined(__gfx90a__)\n#include "one_arch.h"\n'
        "#else\n#define ARCH_VALUE 1\n#endif",
        files={"one_arch.h": "#define ARCH_VALUE 80\n"},
    ),
    Trick(
        "device-variables",
        "table[threadIdx.x] + counted + shared_value(x)",
        body="__constant__ float table[4] = {1, 2, 3, 4};\n__device__ int counted;\n"
        "__device__ float shared_value(float x) {\n  __shared__ float cell[32];\n"
        "  cell[threadIdx.x] = x;\n  __syncthreads();\n  return cell[1];\n}",
    ),
    Trick(
        "declared-for-device",
        "*new (out) float(std::abs(static_cast<long>(x)))",
        includes=("cstdlib", "new", "c10/macros/Macros.h"),
    ),
    # The host code instantiates another kernel in each pass.
    Trick(
        "kernels-by-architecture",
        body="#if __CUDA_ARCH__ == 800\nconstexpr int flavour = 1;\n"
        "#else\nconstexpr int flavour = 2;\n#endif\n"
        "template <int N> __global__ void flavoured(int* x) { *x = N; }\n"
        "void launch_flavoured() { flavoured<flavour><<<1, 1>>>(nullptr); }",
        includes=HALF,
    ),
    Trick(
        "kernels-by-library-constant",
        body="template <int N> __global__ void sized(int* x) { *x = N; }\n#ifdef __NVCC__\n"
        "void* sized_one() { return (void*)sized<CUDA_MAX_THREADS_PER_SM>; }\n#endif",
        includes=HALF,
    ),
    # The host code uses these first, and in another order.
    Trick(
        "own-instances",
        "apart<2>(x) + apart<1>(x)",
        body="template <int N> __host__ __device__ __noinline__ float apart(float x) "
        "{ return x * N; }\nfloat on_host() { return apart<1>(1) + apart<2>(2); }",
        includes=HALF,
    ),
    Trick(
        "own-tables",
        "looked_up<1>(x) + IN_FIRST_PASS",
        body="template <int N> FN float looked_up(int i) {\n"
        "  static const float row[4] = {N, 2 * N, 5 * N, 7 * N};\n  return row[i];\n}\n"
        "float reference(int i) { return looked_up<2>(i) + looked_up<1>(i); }\n"
        "#if __CUDA_ARCH__ == 800\n#define IN_FIRST_PASS looked_up<2>(x + 1)\n"
        "#else\n#define IN_FIRST_PASS 0\n#endif",
        includes=HALF,
    ),
    Trick(
        "extended-lambda",
        body="template <class F> __global__ void apply(F f, float* x) { *x = f(*x); }\n"
        "void launch_lambda(float* x, float y) {\n"
        "  apply<<<1, 1>>>([=] __device__(float z) { return c10::Half(z) * y; }, x);\n}",
        includes=HALF,
    ),
    Trick(
        "lines-in-messages",
        body='void say(int x) {\n  printf("%s %d %d", __FILE__, __LINE__, x);\n'
        '  printf("%s %d", __FILE__, __LINE__ + 1);\n  TORCH_INTERNAL_ASSERT(x > 0);\n}',
        includes=("cstdio", "c10/util/Exception.h"),
    ),
    # A number beside a file's name need not be a line's.
    Trick(
        "number-beside-file",
        body="struct Tuning { const char* file; int threads; };\n"
        "constexpr Tuning tuning{__FILE__, 4096};\n"
        "template <int N> int bytes_for() { return N * 128; }\n"
        "int shared_bytes() { return bytes_for<tuning.threads / 32>(); }",
    ),
    # nvcc lets a definition omit the mark of its declaration. Only the first pass calls these.
    Trick(
        "unmarked-definitions",
        "unmarked(x)",
        body="#if __CUDA_ARCH__ == 800 && defined(__NVCC__)\n"
        "struct Gain { __device__ float of(float) const; __device__ float operator*(float); };\n"
        "float Gain::of(float x) const { return x * 7; }\n"
        "float Gain::operator*(float x) { return x * 9; }\n"
        "template <class T> __device__ T bias(T x) { return x; }\n"
        "template <> float bias(float x) { return x + 5; }\n"
        "__device__ float unmarked(float x) { return Gain{}.of(x) + Gain{} * x + bias(x); }\n"
        "#else\n__device__ float unmarked(float x) { return x; }\n#endif",
        includes=HALF,
    ),
    Trick(
        "unroll-by-constant",
        "rolled(x)",
        "constexpr int laps = 2;",
        "__device__ float rolled(float x) {\n#if __CUDA_ARCH__ != 900\n#pragma unroll laps\n"
        "#endif\n  for (int i = 0; i < x; ++i) x = x * x - i;\n  return x;\n}",
        includes=HALF,
    ),
    # Only the host code instantiates it in the first pass.
    Trick(
        "variable-template",
        body="template <class T> __device__ T tuned;\n__global__ void reads(float* x) {\n"
        "#if __CUDA_ARCH__ > 800 || defined(__HIPCC__)\n  *x = tuned<float>;\n#endif\n}\n"
        "void tune(float* x) { cudaMemcpyToSymbol(tuned<float>, x, 4); }",
        includes=HALF,
    ),
    Trick("mathematics", "sinf(x) + expf(x)"),
    Trick(
        "unroll-by-macro",
        "unrolled(x)",
        "constexpr int TURNS = 8;\n#define TURNS 2",
        "FN float unrolled(float x) {\n#pragma unroll TURNS\n"
        "  for (int i = 0; i < x; ++i) x = x * x - i;\n  return x;\n}",
        hostile=True,
    ),
    # Torch's own code has used these instances before, and in another order.
    Trick(
        "library-instances",
        "through_pointers(x)",
        body="__device__ float through_pointers(float x) {\n"
        "  const long& (*volatile low)(const long&, const long&) = std::min<long>;\n"
        "  const unsigned long& (*volatile high)(const unsigned long&, const unsigned long&) =\n"
        "      std::max<unsigned long>;\n  return low(x, 2) + high(x, 3);\n}",
        includes=("algorithm", *HALF),
        hostile=True,
    ),
    Trick("strings", 'printf("%f %s", x, __func__)', includes=("cstdio", *HALF), hostile=True),
    Trick(
        "column",
        "__builtin_LINE() + SPREAD(\n1,\n2)",
        "#define SPREAD(a, b) __builtin_LINE()",
        hostile=True,
    ),
]

# A precompiled header is made only for includes that take much memory.
HEAVY_HEADERS = "#include <bits/stdc++.h>\n#include <immintrin.h>\n"
# Millions of empty declarations take that memory in a fraction of a second.
LEVELS = "".join(f"#define B{n + 1} {f'B{n} ' * 8}\n" for n in range(6))
BALLAST = f"#define B0 ;;;;;;;;\n{LEVELS}B6 B6\n"

BACKENDS = {
    "cpu": ([CPU], [None]),
    "cuda": ([CUDA, CUDA, OLD_CUDA], ["9.0", "8.0"]),
    "rocm": ([ROCM, ROCM7], ["gfx942", "gfx90a"]),
}


# These leave every speed-up on.
FRIENDLY = {"own-adl", "has-include", "include-next", "read-twice", "closed-pack", "closed-target"}
FRIENDLY |= {"torch-adl", "torch-operators", "torch-specialisation", "torch-using", "torch-macro"}
FRIENDLY |= {"torch-detected", "implicit-names", "per-architecture", "number-beside-file"}


def is_friendly(seed):
    """Such a program must take each speed-up, or the comparison would show nothing."""
    return seed % 3 == 0


class Program:
    """`tricks` names some that it must have. With `umbrella`, it includes all of ATen."""

    def __init__(self, backend, seed, tricks=(), umbrella=False):
        self.backend, self.umbrella = backend, umbrella
        self.chance = random.Random(f"{backend} {seed}")
        variants, archs = BACKENDS[backend]
        self.variant = self.chance.choice(variants)
        self.archs = self.chance.sample(archs, 1 + (backend == "cuda" and seed % 2))
        self.friendly = is_friendly(seed)
        self.tricks = self.choose_tricks(tricks)
        self.includes_itself = "self" in tricks or (
            not tricks and not self.friendly and self.chance.random() < 0.2
        )
        self.ballast = HEAVY_HEADERS if self.chance.random() < 0.15 else BALLAST
        self.values = {"body": 1, "header": 1, "host": 1}
        self.gap, self.ending, self.added = "", "", {}

    def choose_tricks(self, wanted):
        pool = ANYWHERE + (ON_CPU if self.backend == "cpu" else ON_GPU)
        chosen = [trick for trick in pool if trick.name in wanted]
        others = [x for x in pool if not x.hostile and x not in chosen]
        others = [x for x in others if x.name in FRIENDLY or not self.friendly]
        chosen += self.chance.sample(others, min(5, len(others)))
        if not wanted and not self.friendly and self.chance.random() < 0.6:
            chosen.append(self.chance.choice([trick for trick in pool if trick.hostile]))
        self.chance.shuffle(chosen)
        return chosen

    def __str__(self):
        names = [trick.name for trick in self.tricks] + ["self"] * self.includes_itself
        return f"{self.variant}: {' '.join(names + ['umbrella'] * self.umbrella)}"

    def selection(self):
        archs = [] if self.backend == "cpu" else ["--gpu-arch", ",".join(self.archs)]
        return [self.variant, *archs]

    def header(self):
        includes = dict.fromkeys(name for trick in self.tricks for name in trick.includes)
        if self.umbrella:
            # Nothing but the umbrella declares Torch's names then.
            includes = ["ATen/ATen.h", *(name for name in includes if not name.startswith("c10"))]
        start = self.ballast + "#define FN inline\n"
        if self.backend != "cpu":
            start = "#include <cuda_runtime.h>\n#define FN __host__ __device__ inline\n"
            start += "#include <c10/macros/Macros.h>\n" * self.friendly
        return (
            f"#pragma once\n{start}"
            + "".join(f"#include <{name}>\n" for name in includes)
            + f"#define IN_HEADER {self.values['header']}\n"
            + "".join(f"{trick.header}\n" for trick in self.tricks)
        )

    def source(self):
        terms = "".join(f"  sum += {trick.term};\n" for trick in self.tricks)
        function = f"(float* out, float x) {{\n  float sum = IN_HEADER * {self.values['body']};\n"
        function += f"{terms}  *out = sum;\n}}\n"
        if self.backend == "cpu":
            code = f"void run{function}"
        else:
            code = f"template <int N> __global__ void work{function}"
            code += "void run(float* out, cudaStream_t stream) {\n"
            code += f"  work<1><<<{self.values['host']}, 32, 0, stream>>>(out, 2);\n}}\n"
        body = "".join(f"{trick.body}\n" for trick in self.tricks) + self.gap + code
        if not self.includes_itself:
            return f'#include "common.h"\n{body}{self.ending}'
        # The second reading must meet the first lines again.
        return (
            '#include "common.h"\n#include "turn.h"\n'
            f'#if TURN == 1\n{body}#include "{self.source_name()}"\n'
            f"#elif TURN == 2\nint second_turn = __LINE__;\n#endif\n{self.ending}"
        )

    def source_name(self):
        return "k.cpp" if self.backend == "cpu" else "k.cu"

    def write(self, project):
        turn = "#ifndef TURN\n#define TURN 1\n#else\n#undef TURN\n#define TURN 2\n#endif\n"
        files = {"common.h": self.header(), "turn.h": turn, self.source_name(): self.source()}
        files |= {"early/none.h": "", "late/none.h": ""}
        for trick in self.tricks:
            files |= trick.files
        files |= self.added
        flags = [flag for trick in self.tricks for flag in trick.flags]
        key = {"cpu": "cxx_flags", "cuda": "cuda_flags", "rocm": "hip_flags"}[self.backend]
        table = kernel("k", self.backend, sorted(files), include=["early", "late"], **{key: flags})
        project.torch(table, files)

    def edits(self):
        """Changes the program before each item but the first, and names the change."""
        yield "as written"
        in_source = ["body", "gap", "comment"]
        elsewhere = ["header", "new file", "option"]
        if self.backend == "cpu":
            names = [*self.chance.choices(in_source, k=3), self.chance.choice(elsewhere)]
        else:
            last = self.chance.choice(["host", "comment", "architecture"])
            names = ["comment" if self.friendly else last]
            names.insert(self.chance.randrange(2), self.chance.choice(in_source[:2] + elsewhere))
        for name in names:
            self.edit(name)
            yield name

    def edit(self, name):
        number = self.chance.randrange(2, 1000)
        if name in self.values:
            self.values[name] += number
        elif name == "gap":
            self.gap += "\n\n"
        elif name == "comment":
            self.ending += f"// {number}\n"
        elif name == "new file":
            self.added["extra.h"] = f"#define EXTRA {number}\n"
        elif name == "option":
            self.added["options.txt"] = f"-DFROM_FILE={number}"
        else:
            self.archs = BACKENDS[self.backend][1]
