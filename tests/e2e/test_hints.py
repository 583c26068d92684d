"""A mistake gets advice that fits it."""

import pytest
from harness import CPU, PLAIN, ROCM7, gpu_source, kernel, returning

ROCM_LIBRARY = "library-rocm72-x86_64-linux"


def test_flags_without_effect_are_warned_of_at_their_entry(project):
    table = kernel("k", "cpu", ["k.cpp"]) + 'cxx-flags = [\n"-lcuda",\n"-DA=3 -DB",\n]\n'
    project.library(table, {"k.cpp": returning(3)})
    line = (project.path / "build.toml").read_text().splitlines().index('"-lcuda",') + 1
    log = project.kbuild("build", "--variant", PLAIN).stderr
    assert f"build.toml:{line}: '-lcuda' has no effect" in log
    assert f"build.toml:{line + 1}: '-DA=3 -DB' reaches the compiler as one argument" in log
    assert project.answer() == 3


def test_a_source_that_counted_on_an_older_gcc_for_cstdint(project):
    project.library(kernel("k", "cpu", ["k.cpp"]), {"k.cpp": returning("x", "uint32_t x = 3;")})
    flags = '"-include", "cstdint"'
    assert flags in project.fail("build", "--variant", PLAIN)
    project.edit("build.toml", '["k.cpp"]', f'["k.cpp"]\ncxx-flags = [{flags}]')
    project.build(PLAIN)


def test_registration_h_from_another_folder(project):
    project.torch(kernel("k", "cpu", ["k.cpp"]), {"k.cpp": '#include "registration.h"\n'})
    assert 'add "torch-ext" to include' in project.fail("build", "--variant", CPU)
    project.edit("build.toml", '["k.cpp"]', '["k.cpp"]\ninclude = ["torch-ext"]')
    project.build(CPU)


@pytest.mark.parametrize("variant", [ROCM_LIBRARY, ROCM7])
def test_openmp_in_a_hip_source(project, variant):
    loop = "void f(int* p) {\n#pragma omp parallel for\nfor (int i = 0; i < 9; ++i) p[i] = i;\n}\n"
    table = kernel("k", "rocm", ["k.hip"], hip_flags=["-fopenmp"], rocm_archs=["gfx942"])
    (project.torch if variant == ROCM7 else project.library)(table, {"k.hip": loop})
    assert project.fail("build", "--variant", variant).count("have no OpenMP runtime") >= 2


def test_a_device_array_above_2_gb(project):
    source = (
        "#include <hip/hip_runtime.h>\n__device__ char big[3000000000];\n__device__ int small;\n"
    )
    source += "__global__ void pick(char* p) { p[0] = big[p[1]] + small; }\n"
    project.library(kernel("k", "rocm", ["k.hip"], rocm_archs=["gfx942"]), {"k.hip": source})
    flags = '"-Xarch_host", "-mcmodel=medium"'
    assert flags in project.fail("build", "--variant", ROCM_LIBRARY)
    project.edit("build.toml", '["k.hip"]', f'["k.hip"]\nhip-flags = [{flags}]')
    project.build(ROCM_LIBRARY)


def test_a_template_kernel_from_another_source(project):
    declared = "template <int N> __global__ void fill(int* p)"
    sources = {
        "k.cu": declared + " { *p = N; }\ntemplate __global__ void fill<1>(int*);\n",
        "launch.cu": declared + ";\nvoid f(int* p, cudaStream_t s) { fill<1><<<1, 1, 0, s>>>(p); }",
    }
    project.library(kernel("k", "cuda", list(sources), cuda_capabilities=["9.0"]), sources)
    assert 'needs "-rdc=true"' in project.fail("build", "--variant", "library-cu130-*")
    project.edit("build.toml", '"launch.cu"]', '"launch.cu"]\ncuda-flags = ["-rdc=true"]')
    project.build("library-cu130-x86_64-linux")


def test_a_half_conversion_that_torch_turns_off(project):
    source = "#include <hip/hip_runtime.h>\n#include <hip/hip_fp16.h>\n"
    source += "__global__ void k(__half* p, float x) { *p = static_cast<__half>(x); }\n"
    project.torch(kernel("k", "rocm", ["k.hip"], rocm_archs=["gfx942"]), {"k.hip": source})
    flag = '"-U__HIP_NO_HALF_CONVERSIONS__"'
    assert f"put {flag} in hip-flags" in project.fail("build", "--variant", ROCM7)
    project.edit("build.toml", '["k.hip"]', f'["k.hip"]\nhip-flags = [{flag}]')
    project.build(ROCM7)


SHUFFLE = "__global__ void k(float* x) { *x = __shfl_down_sync(0xffffffff, *x, 1); }"
REDUCE = """#include <cooperative_groups/reduce.h>
namespace cg = cooperative_groups;
__global__ void k(int* x) { *x = cg::reduce(cg::this_thread_block(), *x, 0); }"""


@pytest.mark.parametrize(
    "source, flags, advice",
    [
        (SHUFFLE, [], "a mask has 64 bits"),
        (REDUCE, [], "has no reductions"),
        ('__global__ void k(float* x) { asm("ex2.f32 %0, 1;" : "=f"(*x)); }', [], "inline PTX"),
        ("__global__ void k() { __trap(); }", [], "__builtin_trap"),
        ("#include <mma.h>", [], "hipify knows no ROCm header for mma.h"),
        ("#include <cuda/barrier>", [], "hipify knows no ROCm header for cuda/barrier"),
        ("", ["--hipcc-func-supp"], "this Clang lacks that option"),
        ("", ["-mllvm", "-amdgpu-coerce-illegal-types=1"], "this LLVM lacks that option"),
    ],
)
def test_obstacles_to_a_port(project, source, flags, advice):
    table = kernel("k", "rocm", ["k.cu"], rocm_archs=["gfx942"], hip_flags=flags)
    project.library(table, {"k.cu": source + "\n"})
    assert advice in project.fail("build", "--variant", ROCM_LIBRARY).partition("hint: ")[2]


def test_options_of_hipcc_and_amds_clang(project):
    flags = ["-parallel-jobs=4", "--amdgpu-target=gfx90a"]
    table = kernel("k", "rocm", ["k.cu"], rocm_archs=["gfx942"], hip_flags=flags)
    project.library(table, {"k.cu": gpu_source()}).build(ROCM_LIBRARY)
    assert project.metadata(ROCM_LIBRARY)["backend"]["archs"] == ["gfx90a", "gfx942"]


def test_a_library_gets_no_advice_about_torch(project):
    source = (
        gpu_source().replace(", 0, stream>>>", ">>>") + "void f(void** p) { cudaMalloc(p, 1); }"
    )
    findings = project.library(kernel("k", "cuda", ["k.cu"]), {"k.cu": source}).json("check")[
        "findings"
    ]
    assert len(findings) == 2
    assert not any(word in str(findings) for word in ("Torch", "tensor"))


def test_gpu_arch_says_nothing_of_a_table_without_gpu_code(project):
    project.library(kernel("k", "cuda", ["k.cpp"]), {"k.cpp": ""})
    log = project.kbuild("build", "--variant", "library-cu130-*", "--gpu-arch", "sm_90").stderr
    assert "warning" not in log


def test_the_shell_has_sed_grep_and_architectures(project):
    project.library(kernel("k", "cuda", ["k.cu"]), {"k.cu": ""})
    command = ["bash", "-c", "env | grep ^CUDAARCHS | sed s/.*=//"]
    selection = ["--variant", "library-cu130-*", "--gpu-arch", "sm_80,9.0+PTX"]
    assert project.kbuild("shell", *selection, "--", *command).stdout == "80-real;90\n"
