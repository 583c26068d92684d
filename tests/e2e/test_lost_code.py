"""A test that only CUDA passes never takes code from a ROCm build in silence."""

import pytest
from harness import kernel

LIBRARY = "library-rocm72-x86_64-linux"
RUNTIME = "#include <hip/hip_runtime.h>\n"

# In each, the test to blame is marked.
LOST = {
    "body": """
__global__ void body(float* x) {
#if __CUDA_ARCH__ >= 530 // this
  *x *= 2;
#endif
}""",
    "barrier": """
template <typename T> __global__ void __launch_bounds__(64) barrier(T* x, int n) {
  __shared__ T tile[64];
  const int i = threadIdx.x;
  if (i >= n) return;
  __syncthreads();
#if defined(__CUDA_ARCH__) && \\
    (__CUDA_ARCH__ >= 800) // this, from the line above
  x[i] = tile[i];
#else
  __builtin_trap();
#endif
}
template __global__ void barrier<float>(float*, int);""",
    "early": """
extern "C" __global__ void early(float* x) {
#if __CUDA_ARCH__ < 700 // this
  return;
#endif
  *x = 1;
}""",
    "derived": """
#if CUDART_VERSION >= 11000
#define HAS_IT 1
#endif
__global__ void derived(float* x) {
#ifdef HAS_IT // this
  *x = 1;
#endif
}""",
    "constant": """
#ifdef __CUDA_ARCH__ // this
constexpr int arch = __CUDA_ARCH__;
#else
constexpr int arch = 0;
#endif
__global__ void constant(float* x) { if (arch >= 700) *x = 1; }""",
    "helper": """
__device__ void add(float* x) {
#if __CUDA_ARCH__ >= 600 // this
  atomicAdd(x, 1);
#endif
}
__global__ void helper(float* x) { x[1] = 0; add(x); }""",
    "twin": """
#ifdef __NVCC__ // this
__global__ void twin(float* x) { *x = 1; }
#else
__global__ void twin(float*) {}
#endif""",
    "launch": """
__global__ void launched(float* x) { *x = 1; }
void launch(float* x, hipStream_t stream) {
#ifdef __NVCC__ // this
  launched<<<1, 1, 0, stream>>>(x);
#endif
}""",
    "checked": """
int checked(float* x, hipStream_t stream) {
#ifdef __NVCC__ // this
  launched<<<1, 1, 0, stream>>>(x);
#endif
  return hipGetLastError();
}""",
    "functor": """
struct Twice { __device__ void operator()(float* x) const {
#if __CUDA_ARCH__ >= 530 // this
  *x *= 2;
#endif
} };
template <class Op> __global__ void apply(float* x) { Op{}(x); }
template __global__ void apply<Twice>(float*);""",
    "lambda": """
template <class F> __global__ void each(F f) { f(threadIdx.x); }
void fill(float* x, hipStream_t stream) { each<<<1, 32, 0, stream>>>([=] __device__ (int i) {
#if __CUDA_ARCH__ >= 530 // this
  x[i] = 1;
#endif
}); }""",
    "macro": """
#define DEFINE_NEGATE(T) __global__ void negate_##T(T* x) { negate(x); }
template <class T> __device__ void negate(T* x) {
#if __CUDA_ARCH__ >= 530 // this
  *x = -*x;
#endif
}
DEFINE_NEGATE(float)""",
    "stores": """
__device__ void put(float* x) {
#if __CUDA_ARCH__ >= 700 // this
  __stcs(x, 3.0F);
#endif
}
__device__ void copy(unsigned to, const float* from) {
#if __CUDA_ARCH__ >= 800 // this
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(to), "l"(from));
#endif
}
__global__ void stores(float* x) { x[1] = 0; put(x); copy(0, x); }""",
    "overload": """
__device__ void raise_to(float* x) { *x = 1; }
__device__ void raise_to(short* x) {
#if __CUDA_ARCH__ >= 700 // this
  *x = 1;
#endif
}
template <class T> __global__ void overload(T* x) { x[1] = 0; raise_to(x); }
template __global__ void overload<short>(short*);""",
    "deduced": """
__device__ void clear(float* x) { *x = 0; }
__device__ void clear(HIP_vector_type<float, 2>* x) {
#if __CUDA_ARCH__ >= 700 // this
  x->x = x->y = 0;
#endif
}
__global__ void deduced(float2* x) { x[1].x = 1; clear(x); }""",
    "constexpr": """
__host__ __device__ constexpr float halved(float x) {
#if __CUDA_ARCH__ >= 530 // this
  return x / 2;
#else
  return 0;
#endif
}
__global__ void halve(float* x) { *x = halved(*x); }""",
    "operator": """
struct Sum { float all; };
__device__ void operator+=(Sum& sum, float x) {
#if __CUDA_ARCH__ >= 600 // this
  atomicAdd(&sum.all, x);
#endif
}
__global__ void sum_up(Sum* sum, float* x) { *x = 1; *sum += x[1]; }""",
    "folded": """
__host__ __device__ constexpr int per_thread(int bytes) {
#if __CUDA_ARCH__ >= 700 // this
  return 16 / bytes;
#else
  return 0;
#endif
}
__global__ void doubles(float* x) {
  constexpr int n = per_thread(4);
  for (int i = 0; i < n; ++i) x[i] *= 2;
  x[9] = 1;
}""",
    "getter": """
struct Width {
  float all;
  __device__ constexpr float middle() const {
#if __CUDA_ARCH__ >= 700 // this
    return all / 2;
#else
    return 0;
#endif
  }
};
__global__ void centre(float* x) { *x = Width{x[1]}.middle(); }""",
    "braced": """
struct Fragment {
  float first;
  __device__ Fragment(const float* x) : first{0} {
#if __CUDA_ARCH__ >= 700 // this
    first = *x;
#endif
  }
};
__global__ void fetch(float* x) { *x = Fragment(x + 1).first; }""",
    "chained": """
struct Total {
  float* at;
  __device__ Total& operator-=(float x) {
#if __CUDA_ARCH__ >= 700 // this
    atomicAdd(at, -x);
#endif
    return *this;
  }
};
__global__ void take(float* x) { x[1] = 2; Total total{x}; total -= x[2]; }""",
    "forwarded": """
__device__ void put_at(float* at, float x) { *at = x; }
__device__ void put_through(float* at, float x) { put_at(at, x); }
__device__ void keep(float* at, float x) {
#if __CUDA_ARCH__ >= 700 // this
  put_through(at, x);
#endif
}
__global__ void copy_one(float* x) { x[1] = 2; keep(x, x[2]); }""",
    "inner": """
__global__ void inner(float* x) {
  auto write = [&](int i, float value) {
#if __CUDA_ARCH__ >= 700 // this
    x[i] = value;
#endif
  };
  x[1] = 2;
  write(0, x[2]);
}""",
    "pasted": """
__device__ void set_int(int* x) {
#if __CUDA_ARCH__ >= 530 // this
  *x = 1;
#endif
}
#define DEFINE_SET(T) __global__ void kernel_##T(T* x) { x[1] = 0; set_##T(x); }
DEFINE_SET(int)""",
    "passed": """
__device__ void bump(float* x) {
#if __CUDA_ARCH__ >= 530 // this
  *x += 1;
#endif
}
template <class F> __global__ void after_zero(float* x, F f) { *x = 0; f(x); }
void pass(float* x, hipStream_t stream) {
  after_zero<<<1, 32, 0, stream>>>(x, [] __device__ (float* at) { bump(at + 1); });
}""",
}

UNUSED = """
__device__ void unused(float* x) {
#if __CUDA_ARCH__ >= 800
  *x = 1;
#endif
}"""

WHOLE = """
constexpr int large_tile = 128;
__device__ int tile() {
#if __CUDA_ARCH__ >= 800
  return large_tile;
#else
  return 64;
#endif
}
struct Pair { unsigned bits; };
__device__ void add(float* x) {
#ifdef __CUDA_ARCH__
  atomicAdd(x, 1);
#else
  [[maybe_unused]] float old = __hip_atomic_fetch_add(x, 1, __ATOMIC_RELAXED, 3);
#endif
}
__device__ void add(Pair* x) {
#if __CUDA_ARCH__ >= 800
  atomicAdd(&x->bits, 1);
#endif
}
#if __CUDA_ARCH__ >= 800
constexpr bool is_async = true;
#else
constexpr bool is_async = false;
#endif
__device__ unsigned address(void* x) {
#if __CUDA_ARCH__ >= 800
  return __cvta_generic_to_shared(x);
#else
  return 0;
#endif
}
__host__ __device__ constexpr int arch() {
#ifdef __CUDA_ARCH__
  return __CUDA_ARCH__;
#else
  return 0;
#endif
}
__global__ void choices(float* x, Pair* pair) {
  if constexpr (is_async) { *x = address(x); } else { add(x + tile()); }
  if (arch() >= 800) { x[1] = 0; }
}
__device__ float load(const float* x) {
#if __CUDA_ARCH__ >= 350
  return __ldg(x);
#endif
  return *x;
}
__device__ void prefetch(const float* x) {
#if __CUDA_ARCH__ >= 800
  asm volatile("prefetch.global.L2 [%0];" ::"l"(x));
#endif
}
template <bool on> __global__ void optional(float* x) {
  if constexpr (on) { prefetch(x); *x = load(x) + 1; }
}
template __global__ void optional<true>(float*);
__global__ void nothing() {}
__global__ void both(float* x) {
#if __CUDA_ARCH__ >= 530 || defined(__HIPCC__)
  *x = 1;
#endif
}
__global__ void unless_old(float* x) {
#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 800
  *x = 1;
#endif
}
__global__ void fallback(float* x) {
#if __CUDA_ARCH__ >= 900
  cudaGridDependencySynchronize();
  *x = 2;
#else
  *x = 1;
#endif
}
__global__ void meant(float* x) {
#if __CUDA_ARCH__ >= 900
  *x = 1;
#elif defined(__HIPCC__)
#endif
}
template <int n> __global__ void never_used(float* x) {
#if __CUDA_ARCH__ >= 900
  *x = n;
#endif
}
#ifdef __NVCC__
__global__ void extra(float* x) { *x = 1; }
#endif
"""


def table(name, files):
    return kernel(name, "rocm", list(files), rocm_archs=["gfx942"])


def lost(project, *options, status=1):
    findings = project.build(LIBRARY, *options, status=status)["findings"]
    return {
        (it["file"], it["line"]): it["message"] for it in findings if it["check"] == "lost-code"
    }


@pytest.mark.parametrize("source", ["k.cu", "k.hip"])
def test_each_way_of_emptying_a_kernel_is_an_error_at_its_test(project, source):
    files = {f"{name}.cuh": text for name, text in LOST.items()}
    marked = {
        (name, number - ("above" in line))
        for name, text in files.items()
        for number, line in enumerate(text.split("\n"), 1)
        if "// this" in line
    }
    files[source] = RUNTIME + "".join(f'#include "{name}"\n' for name in files)
    found = lost(project.library(table("k", files), files))
    assert set(found) == marked
    assert "`#if __CUDA_ARCH__ >= 530` leaves the kernel body empty" in found["body.cuh", 3]
    assert not (project.path / "build").exists()


@pytest.mark.parametrize("option", ["--debug", "--dev"])
def test_also_in_a_build_that_is_no_release(project, option):
    files = {"k.cu": "#include <cuda_runtime.h>" + LOST["body"] + LOST["helper"]}
    found = lost(project.library(table("k", files), files), option)
    assert set(found) == {("k.cu", 3), ("k.cu", 8)}


@pytest.mark.parametrize("end", ["\r\n", "\r"])
def test_also_with_other_line_ends(project, end):
    text = "#include <cuda_runtime.h>" + LOST["barrier"] + LOST["helper"] + UNUSED
    files = {"k.cu": text.replace("\n", end)}
    assert set(lost(project.library(table("k", files), files))) == {("k.cu", 7), ("k.cu", 16)}


@pytest.mark.parametrize("options", [[], ["--debug"], ["--dev"]])
def test_code_that_is_whole_passes(project, options):
    files = {"k.hip": RUNTIME + UNUSED + WHOLE}
    project.library(table("k", files), files).build(LIBRARY, *options)


def test_a_table_with_no_gpu_code_is_an_error_at_its_test(project):
    files = {
        "a.hip": "#ifdef __CUDACC__\n__global__ void a() {}\n#endif\n",
        "b.hip": "#ifdef WITH_CUDA\n__global__ void b() {}\n#endif\n",
        "c.hip": "#ifndef __HIPCC__\n__global__ void c() {}\n#endif\n",
        "d.cu": '#if CUDA_VERSION >= 12000\n#include "d.cuh"\n#endif\n',
        "e.cu": "#ifdef __CUDACC__\n__global__ void e() { __nv_only(); }\n#endif // not for HIP\n",
    }
    others = {
        "whole.hip": RUNTIME + "__global__ void whole() {}\n",
        "d.cuh": "template <int n> __global__ void d() {}\n",
    }
    tables = "".join(table(name[0], [name]) for name in files) + table("whole", others)
    found = lost(project.library(tables, {**files, **others}))
    assert set(found) == {(name, 1) for name in files}
    assert "leaves out a, and [kernel.a] has no GPU code" in found["a.hip", 1]


def test_a_table_that_only_calls_the_runtime_passes(project):
    files = {
        "k.cu": '#include <cuda_runtime.h>\n#include "k.cuh"\nint f() { return cudaFree(0); }',
        "k.cuh": "#ifdef __CUDACC__\ntemplate <int n> __global__ void k() {}\n#endif\n",
    }
    project.library(table("k", files), files).build(LIBRARY)


def test_the_check_can_be_switched_off_for_a_file(project):
    files = {"k.hip": RUNTIME + LOST["body"]}
    ignore = '[[check.ignore]]\nname = "lost-code"\nfiles = ["k.hip"]\nreason = "never launched"\n'
    project.library(table("k", files), {**files, "kbuild.toml": ignore}).build(LIBRARY)
