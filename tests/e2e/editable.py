"""Writes seeded GPU programs, and edits them as an author would, to try a --dev build's short way.

Each edit says whether the host code may stay. Host code also exports numbers that follow from the
edits, so that a stale host object shows without a GPU.
"""

import random

from harness import kernel
from unfriendly import ANYWHERE, BACKENDS, ON_GPU

# Whether each leaves the host code as it is.
EDITS = {
    "body": True,
    "added line": True,
    "removed line": True,
    "header": True,
    "device constant": True,
    "device function": True,
    "library call": True,
    "initialiser": True,
    "device variable": True,
    "printf": True,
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
void run(float* out, int kind) {{
  TORCH_CHECK(kind >= 0, "no such kind");
{launches}
}}
extern "C" int host_view() {{
  return {host} + 3 * shared_constant + 5 * sizeof(Shared) + 7 * SHARED_MACRO +
         11 * shared_function(2) + 13 * two_sided();
}}
"""

LAMBDA_KERNEL = "template <class F> __global__ void call_lambda(F f, float* x) { *x = f(*x); }"
LAMBDA_LAUNCH = """call_lambda<<<1, 1>>>([kind] __host__ __device__(float x) -> float {{
  return shared_function(x) * {lambda} + kind;
}}, out);"""


class EditableProgram:
    def __init__(self, backend, seed, umbrella=False):
        self.backend = backend
        self.chance = random.Random(f"dev {backend} {seed}")
        variants, archs = BACKENDS[backend]
        self.variant = self.chance.choice(variants)
        self.archs = self.chance.sample(archs, self.chance.choice([1, 1, 1, 2]))
        pool = [x for x in ANYWHERE + ON_GPU if not x.hostile and x.name not in UNSUITABLE]
        self.tricks = self.chance.sample(pool, 3)
        if self.chance.random() < 0.2:
            self.tricks.append(self.chance.choice([x for x in ANYWHERE + ON_GPU if x not in pool]))
        self.values = dict.fromkeys(EDITS, 1)
        self.includes = [name for trick in self.tricks for name in trick.includes]
        self.includes += ["ATen/ATen.h"] * umbrella
        self.lines = [f"sum += {trick.term};" for trick in self.tricks] + ["sum *= x;"]
        self.instances = ["float, 1", "c10::Half, 2"]
        self.device_parts, self.kernels, self.launches, self.parameters = [], [], [], 0

    def __str__(self):
        return f"{self.variant}: {' '.join(trick.name for trick in self.tricks)}"

    def selection(self):
        return [self.variant, "--gpu-arch", ",".join(self.archs)]

    def host_view(self):
        factors = {"host": 1, "shared constant": 3, "shared type": 5, "shared macro": 7}
        factors |= {"shared function": 22, "host branch": 13}
        return sum(self.values[name] * factor for name, factor in factors.items())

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

    def edits(self, names=None):
        """Changes the program before each item but the first, and names the change."""
        yield "as written"
        weights = [4 if name == "lambda" else 1 + keeps_host for name, keeps_host in EDITS.items()]
        for name in names or self.chance.choices(list(EDITS), weights, k=5):
            self.edit(name)
            yield name

    def edit(self, name):
        self.values[name] += self.chance.randrange(1, 20)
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
