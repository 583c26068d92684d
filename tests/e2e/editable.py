"""Writes seeded GPU programs, and edits them as an author would, to try a --dev build's short way.

Each edit says whether the host code may stay. `host_view()` prints and launches all that the host
code makes of the edits, so that a stale host object shows without a GPU.
"""

import random

from harness import kernel
from unfriendly import ANYWHERE, BACKENDS, FRIENDLY, ON_GPU, is_friendly

# Whether each leaves the host code as it is.
EDITS = {
    "body": True,
    "added line": True,
    "removed line": True,
    "header": True,
    "library call": True,
    "printf": True,
    "unrolling": True,
    "device constant": False,
    "device function": False,
    "initialiser": False,
    "device variable": False,
    "kernel": False,
    "instantiation": False,
    "parameter": False,
    "used variable": False,
    "shared constant": False,
    "shared function": False,
    "shared type": False,
    "shared macro": False,
    "host branch": False,
    "host": False,
    "include": False,
    "lambda": False,  # The first adds one. Under CUDA, the later ones keep the host code.
}

# Host code that no other code names, or that looks like the device's. A program has one of these
# from its start if one of its edits changes the number in it. Each comes with a statement to run.
SLY_HOST_CODE = {
    "static initialiser": (
        """static const bool registered = [] {
          constexpr int threads = NUMBER;
          return printf("registered for %d\\n", threads) > 0;
        }();""",
        "",
    ),
    "self-registering class": (
        """int enter(int threads) { return printf("operator %d\\n", threads); }
        template <class Op> struct Registered {
          Registered() { (void)done; }
          static inline const int done = enter(Op::threads());
        };
        struct Scale : Registered<Scale> {
          Scale() {}
          static int threads() { return NUMBER; }
        };""",
        "",
    ),
    "layout": (
        """#define PACKING ALIGNMENT
        #ifdef __clang__
        #pragma pack(push, PACKING)
        #else
        #pragma pack(push, ALIGNMENT)
        #endif
        struct Packed { char mode; double factor; };
        #pragma pack(pop)""",
        'printf("layout %zu\\n", sizeof(Packed));',
    ),
    "deduced type": (
        """template <int N> struct Count {};
        template <int N> struct Filter {
          constexpr Filter(Count<N> = {}) {}
          float taps[N] = {};
        };
        __constant__ Filter filter = Count<NUMBER>{};""",
        "cudaMemcpyToSymbol(filter, out, sizeof filter);",
    ),
    "specialisation": (
        """template <class T> __host__ __device__ int width() { return 1; }
        #ifdef __clang__
        template <> __host__ __device__ int width<float>() { return NUMBER; }
        #else
        template <> __device__ int width<float>() { return NUMBER; }
        #endif""",
        'printf("width %d\\n", width<float>());',
    ),
    "template argument": (
        """struct Info { const char* file; int threads; };
        template <int N> __global__ void tuned(float* x) { *x = N; }""",
        """constexpr Info info{__FILE__, NUMBER};
        tuned<info.threads % 2><<<1, info.threads>>>(out);""",
    ),
}
EDITS |= dict.fromkeys(SLY_HOST_CODE, False)

LIBRARY_CALLS = [
    "c10::Half(sum) * c10::Half(x)",
    "std::max(sum, x)",
    "std::numeric_limits<c10::BFloat16>::digits",
    "c10::load(reinterpret_cast<const c10::Half*>(out))",
    "at::ceil_div(int(sum), 3)",
    "expf(sum)",
]
# A replay gives up on these, or they need the source in one piece.
UNSUITABLE = ("counter", "pushed-macro", "option-file", "level", "line")

HEADER = """#pragma once
#include <cuda_runtime.h>
#define FN __host__ __device__ inline
#define SHARED_MACRO {shared macro}
#include <type_traits>
#include <cstdio>
#include <ATen/ceil_div.h>
#include <c10/util/BFloat16.h>
#include <c10/util/Exception.h>
#include <c10/util/Half.h>
#include <c10/util/Load.h>
{includes}
{trick headers}
constexpr int shared_constant = {shared constant};
constexpr float device_constant = {device constant};
constexpr int turns = 2;
struct Shared {{ char bytes[{shared type}]; }};
FN int shared_function(int x) {{ return x * {shared function}; }}
FN int two_sided() {{
#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
  return 1;
#else
  return {host branch};
#endif
}}
template <class T> __device__ float in_header(T x) {{
  return x * {header};
}}
"""

SOURCE = """#include "common.h"
{trick bodies}
__constant__ float weights[2] = {{1, {initialiser}}};
{device parts}
namespace {{
template <class T, int N> __global__ void work(float* out, float x, Shared shared{parameters}) {{
  float sum = in_header(T(x)) * {body} + device_constant * weights[threadIdx.x];
  sum += shared_function(x) + shared_constant + SHARED_MACRO;
  sum += shared.bytes[threadIdx.x] + two_sided();
{lines}
  *out = sum + N;
}}
}}
{kernels}
{sly code}
void run(float* out, int kind) {{
  TORCH_CHECK(kind >= 0, "no such kind");
{launches}
}}
#define QUOTED(text) #text
#define AS_TEXT(text) QUOTED(text)
extern "C" void host_view() {{
  float out[1] = {{}};
  run(out, 0);
  printf("%s:%d\\n", __FILE__, __LINE__);
  printf("%s\\n", __FILE__ ":" AS_TEXT(__LINE__));
  printf("%d %d %zu %d %d %d\\n", {host}, shared_constant, sizeof(Shared), SHARED_MACRO,
         shared_function(2), two_sided());
{sly statements}
}}
"""

LAMBDA_KERNEL = "template <class F> __global__ void call_lambda(F f, float* x) { *x = f(*x); }"
LAMBDA_LAUNCH = """call_lambda<<<1, 1>>>([kind] __host__ __device__(float x) -> float {{
  return shared_function(x) * {lambda} + kind;
}}, out);"""


class EditableProgram:
    def __init__(self, backend, seed, umbrella=False, edits=None):
        self.backend = backend
        self.chance = random.Random(f"dev {backend} {seed}")
        variants, archs = BACKENDS[backend]
        self.variant = self.chance.choice(variants)
        self.archs = self.chance.sample(archs, self.chance.choice([1, 1, 1, 2]))
        pool = [x for x in ANYWHERE + ON_GPU if not x.hostile and x.name not in UNSUITABLE]
        friendly = [x for x in pool if x.name in FRIENDLY]
        self.tricks = self.chance.sample(friendly if is_friendly(seed) else pool, 3)
        if not is_friendly(seed) and self.chance.random() < 0.3:
            self.tricks.append(self.chance.choice([x for x in ANYWHERE + ON_GPU if x not in pool]))
        self.planned = edits or self.choose_edits(seed)
        self.values = dict.fromkeys(EDITS, 1)
        self.times_edited = dict.fromkeys(EDITS, 0)
        self.includes = [name for trick in self.tricks for name in trick.includes]
        self.includes += ["ATen/ATen.h"] * umbrella
        self.lines = [f"sum += {trick.term};" for trick in self.tricks] + ["sum *= x;"]
        self.instances = ["float, 1", "c10::Half, 2"]
        self.device_parts, self.kernels, self.launches, self.parameters = [], [], [], 0

    def choose_edits(self, seed):
        """The seeds take the kinds of sly host code in turn."""
        weights = [4 if name == "lambda" else 1 + 2 * keeps for name, keeps in EDITS.items()]
        if is_friendly(seed):
            usual = [name for name in EDITS if name not in SLY_HOST_CODE]
            return ["added line", *self.chance.choices(usual, weights[: len(usual)], k=3)]
        sly = list(SLY_HOST_CODE)[(seed - seed // 3 - 1) % len(SLY_HOST_CODE)]
        return self.chance.sample([sly, *self.chance.choices(list(EDITS), weights, k=3)], 4)

    def __str__(self):
        tricks = " ".join(trick.name for trick in self.tricks)
        return f"{self.variant}: {tricks}; edits: {', '.join(self.planned)}"

    def selection(self):
        return [self.variant, "--gpu-arch", ",".join(self.archs)]

    def sly_parts(self, index):
        return "\n".join(
            parts[index]
            .replace("NUMBER", str(self.values[name]))
            .replace("ALIGNMENT", str(2 ** (self.times_edited[name] % 4)))
            for name, parts in SLY_HOST_CODE.items()
            if name in self.planned
        )

    def write(self, project):
        arguments = "out, 2, Shared{}" + ", 1" * self.parameters
        launches = [f"work<{x}><<<1, 32>>>({arguments});" for x in self.instances] + self.launches
        has_lambda = self.values["lambda"] > 1
        launches += [LAMBDA_LAUNCH.format_map(self.values)] * has_lambda
        parts = self.values | {
            "includes": "\n".join(f"#include <{name}>" for name in self.includes),
            "trick headers": "\n".join(trick.header for trick in self.tricks),
            "trick bodies": "\n".join(trick.body for trick in self.tricks),
            "device parts": "\n".join(self.device_parts),
            "parameters": "".join(f", int p{i}" for i in range(self.parameters)),
            "lines": "\n".join(self.lines),
            "kernels": "\n".join(self.kernels + [LAMBDA_KERNEL] * has_lambda),
            "launches": "\n".join(launches),
            "sly code": self.sly_parts(0),
            "sly statements": self.sly_parts(1),
        }
        files = {"common.h": HEADER.format_map(parts), "k.cu": SOURCE.format_map(parts)}
        files |= {"early/none.h": "", "late/none.h": ""}
        for trick in self.tricks:
            files |= trick.files
        flags = [flag for trick in self.tricks for flag in trick.flags]
        flags += ["--extended-lambda"] * (self.backend == "cuda")
        key = "cuda_flags" if self.backend == "cuda" else "hip_flags"
        table = kernel("k", self.backend, sorted(files), include=["early", "late"], **{key: flags})
        project.torch(table, files)

    def edits(self):
        """Changes the program before each item but the first, and names the change."""
        yield "as written"
        for name in self.planned:
            self.edit(name)
            yield name

    def edit(self, name):
        self.values[name] += self.chance.randrange(1, 20)
        self.times_edited[name] += 1
        new = f"{name.replace(' ', '_')}_{self.values[name]}"
        line = None
        if name == "added line":
            line = f"sum = sum * x + {self.values[name]};"
        elif name == "removed line":
            self.lines = self.lines[1:] or [f"sum -= {self.values[name]};"]
        elif name == "device function":
            how = self.chance.choice(["__forceinline__", "__noinline__", "static"])
            self.device_parts.append(f"{how} __device__ float {new}(float x) {{ return x * x; }}")
            line = f"sum += {new}(sum);"
        elif name == "library call":
            line = f"sum += {self.chance.choice(LIBRARY_CALLS)};"
        elif name in ("device variable", "used variable"):
            space = self.chance.choice(["__device__", "__constant__"])
            self.device_parts.insert(0, f"{space} float {new}[3];")
            line = f"sum += {new}[threadIdx.x];"
            if name == "used variable":
                self.launches.append(f"cudaMemcpyToSymbol({new}, out, 4);")
        elif name == "unrolling":
            line = "#pragma unroll turns\nfor (int i = 0; i < x; ++i) sum = sum * sum - i;"
        elif name == "printf":
            line = f'printf("{new} %f\\n", sum);'
        elif name == "kernel":
            self.kernels.insert(0, f"__global__ void {new}(float* x) {{ *x = in_header(*x); }}")
            self.launches.append(f"{new}<<<1, 1>>>(out);")
        elif name == "instantiation":
            self.instances.insert(0, f"double, {self.values[name]}")
        elif name == "parameter":
            line = f"sum += p{self.parameters};"
            self.parameters += 1
        elif name == "include":
            self.includes.append(self.chance.choice(["array", "c10/util/complex.h", "cassert"]))
        if line:
            self.lines.insert(self.chance.randint(0, len(self.lines)), line)
