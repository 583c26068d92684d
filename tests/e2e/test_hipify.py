"""Hipify converts what needs it, and nothing else."""

import pytest
from harness import ROCM7, kernel
from readers import dynamic_symbols

LIBRARY = "library-rocm72-x86_64-linux"
KERNEL = "__global__ void fill(float* p) { p[threadIdx.x] = 1; }\n"

# Each is a header, and a source that conversion would break or change.
PORTABLE = {
    "macros-first": (
        "#define HIP_DISABLE_WARP_SYNC_BUILTINS\n#include <hip/hip_runtime.h>\n",
        "__device__ int __syncwarp = 0;\n",
    ),
    "compiler-test": (
        "#ifdef __CUDACC__\n#error for nvcc only\n#else\n#include <hip/hip_runtime.h>\n#endif\n",
        "",
    ),
    "own-wrappers": (
        "#include <hip/hip_runtime.h>\ninline int cudaFree(void* p) { return hipFree(p); }\n",
        'extern "C" int release(void* p) { return cudaFree(p); }\n',
    ),
    "runtime-through-a-library": (
        "#include <hipblas/hipblas.h>\n#include <rocprim/config.hpp>\n"
        "inline int cudaFree(void* p) { return hipFree(p); }\n",
        "",
    ),
    "nvcc-only-code": (
        "#include <hip/hip_runtime.h>\n#ifdef __CUDACC__\n#error for nvcc only\n#endif\n",
        "",
    ),
    "text": (
        "#include <hip/hip_runtime.h>\n",
        'static_assert(sizeof("cudaMalloc") == 11);\n',
    ),
}


def build(project, files, variant=LIBRARY, **keys):
    table = kernel("k", "rocm", list(files), rocm_archs=["gfx942"], **keys)
    return (project.library if variant == LIBRARY else project.torch)(table, files).build(variant)


def imports_of(project, variant=LIBRARY):
    symbols = dynamic_symbols(project.shared_object(variant))
    return {symbol.name for symbol in symbols if symbol["st_shndx"] == "SHN_UNDEF"}


@pytest.mark.parametrize("kind", PORTABLE)
def test_a_portable_source_compiles_as_written(project, kind):
    header, source = PORTABLE[kind]
    # Beside it, one for CUDA alone must still be converted.
    other = 'extern "C" int count() { int n; return cudaGetDeviceCount(&n); }\n'
    files = {"compat.h": header, "k.cu": f'#include "compat.h"\n{source}{KERNEL}'}
    build(project, {**files, "other.cu": f"#include <cuda_runtime.h>\n{other}"})
    assert "hipGetDeviceCount" in imports_of(project)


def test_a_source_that_is_only_partly_portable_is_converted(project):
    late = "#ifdef ROCM_KERNEL\n#include <hip/hip_runtime.h>\n#endif\n"
    call = 'extern "C" int wait(hipStream_t s) { return cudaStreamQuery(s); }\n'
    build(project, {"late.h": late, "a.cu": f'{KERNEL}#include "late.h"\n', "b.cu": late + call})
    assert "hipStreamQuery" in imports_of(project)
    assert project.build(LIBRARY)["compiles"]["run"] == 0


def test_code_that_only_hipify_would_reach_is_kept_with_a_warning(project):
    source = f"#include <hip/hip_runtime.h>\n#ifdef __CUDACC__\n{KERNEL}#endif\n"
    project.library(kernel("k", "rocm", ["k.cu"], rocm_archs=["gfx942"]), {"k.cu": source})
    for _ in "compiled", "cached":
        log = project.kbuild("build", "--variant", LIBRARY).stderr
        assert "warning: k.cu:2: hipify changes this test" in log
    assert "__hipRegisterFunction" in imports_of(project)


@pytest.mark.parametrize(
    "guard, stub",
    [
        ("#ifdef __CUDACC__", "#else // Without CUDA or HIP\n"),
        (
            "#if defined(__CUDACC__) && defined(ROCM_KERNEL)",
            "#else\n#include <hip/hip_runtime.h>\n",
        ),
    ],
)
def test_a_source_that_counts_on_hipify_keeps_its_kernel(project, guard, stub):
    inside = "#include <cuda_runtime.h>\n#ifdef ROCM_KERNEL\nconstexpr int lanes = 64;\n#endif\n"
    build(project, {"k.cu": f"{guard}\n{inside}{KERNEL}{stub}#endif\n"})
    assert "__hipRegisterFunction" in imports_of(project)


def sharing(header, size):
    """One source for CUDA alone, and one that is portable, both with this header."""
    check = f'#include "p.h"\nstatic_assert(sizeof(Count) == {size});\n'
    return {
        "p.h": header,
        "a.cu": f"#include <cuda_runtime.h>\n{check}",
        "b.cu": f"#include <hip/hip_runtime.h>\n{check}",
    }


def test_sources_agree_on_a_header_that_has_a_branch_for_rocm(project):
    header = """
        #if defined(__CUDACC__)
        using A = long;
        #elif defined(__HIPCC__)
        using A = char;
        #endif
        #ifdef __CUDACC__
        using B = long;
        #else
        #include <hip/hip_runtime.h>
        using B = char;
        #endif
        #ifndef __CUDACC__
        #include <hip/hip_runtime.h>
        using C = char;
        #else
        using C = long;
        #endif
        struct Count { A a; B b; C c; };
    """
    build(project, sharing(header, 3))


@pytest.mark.parametrize("test", ["#ifdef __CUDACC__", "#define ON_GPU __CUDACC__\n#if ON_GPU"])
def test_sources_agree_on_a_header_that_has_none(project, test):
    header = test + "\nusing Count = long;\n#else\nusing Count = int;\n#endif\n"
    build(project, sharing(header, 8))


def test_host_code_agrees_with_gpu_code_on_a_shared_header(project):
    files = sharing("#ifdef USE_CUDA\nusing Count = long;\n#else\nusing Count = int;\n#endif\n", 8)
    files["b.cpp"] = files.pop("b.cu").partition("\n")[2]
    build(project, files, ROCM7)


def test_sources_that_cannot_agree_are_refused(project):
    files = sharing(
        "\n#ifdef __CUDACC__\nusing Count = long;\n#else\nusing Count = int;\n#endif\n", 8
    )
    files["b.cu"] = files["b.cu"].replace("== 8", "== 4")
    project.library(kernel("k", "rocm", list(files), rocm_archs=["gfx942"]), files)
    error = project.fail("build", "--variant", LIBRARY)
    assert "p.h:2: hipify changes this test, so a.cu, which needs converting, and b.cu" in error
    assert not (project.path / "build").exists()


def test_dev_tries_again_after_an_edit_that_decides_the_trial(project):
    source = f"#include <hip/hip_runtime.h>\n{KERNEL}#ifdef __CUDACC__\nBODY\n#endif\n"
    project.library(kernel("k", "rocm", ["k.cu"], rocm_archs=["gfx942"]), {})
    for body, is_there in [
        ("int n = missing;", False),
        ("int f(int* n) { return cudaGetDevice(n); }", True),
    ]:
        project.write({"k.cu": source.replace("BODY", body)}).build(LIBRARY, "--dev")
        assert ("hipGetDevice" in imports_of(project)) == is_there


def test_headers_and_launches_that_hipify_overlooks(project):
    headers = ["device_launch_parameters.h", "cooperative_groups.h", "cooperative_groups/reduce.h"]
    source = "".join(f"#include <{header}>\n" for header in headers)
    source += '#include "vector_functions.h"\nstatic_assert(own == 1);\n'
    source += "__global__ void k(int* p) { *p = cooperative_groups::this_grid().thread_rank(); }\n"
    source += """
        template <int n> int operator<<(dim3, dim3) { return n; }
        int f(int* p) { return operator<< <2>(dim3(), dim3()), k << <1, 1 << 5 >> > (p), 0; }
    """
    build(project, {"k.cu": source, "vector_functions.h": "constexpr int own = 1;\n"})
    assert "hipLaunchKernel" in imports_of(project)


def test_cuda_names_for_a_later_gpu_or_behind_a_macro_are_converted(project):
    files = {
        "a.cu": "#include <hip/hip_runtime.h>\n#ifdef __gfx942__\nint n = cudaSuccess;\n#endif\n",
        "b.cu": '#include <cuda_runtime.h>\n#define CALLS "calls.def"\n#include CALLS\n',
        "calls.def": 'extern "C" int release(void* p) { return cudaFree(p); }\n',
    }
    table = kernel("k", "rocm", list(files), rocm_archs=["gfx90a", "gfx942"])
    project.library(table, files).build(LIBRARY)
    assert "hipFree" in imports_of(project)


def test_a_mistake_in_a_portable_source_is_reported_as_written(project):
    project.library(kernel("k", "rocm", ["k.cu"], rocm_archs=["gfx942"]), {})
    source = "#include <hip/hip_runtime.h>\nint n = missing; // as cudaMalloc would\n"
    error = project.write({"k.cu": source}).fail("build", "--variant", LIBRARY)
    assert "k.cu:2:9" in error and "as cudaMalloc would" in error


def test_data_files_are_untouched_and_included_ones_converted(project):
    data = "cudaMalloc\r\n__global__ \r é"
    source = """
        #include <cuda_runtime.h>
        #include "call.def"
        #ifndef __HIP_DEVICE_COMPILE__
        __asm__(".section .rodata\\n.globl table\\ntable:\\n"
                ".incbin \\"table.txt\\"\\n.incbin \\"jit.cuh\\"\\n.text");
        #endif
    """
    call = 'extern "C" int release(void* p) { return cudaFree(p); }\n'
    files = {"k.cu": source, "call.def": call, "table.txt": data, "jit.cuh": "cudaEvent_t"}
    project.library(kernel("k", "rocm", list(files), include=["."], rocm_archs=["gfx942"]), files)
    project.build(LIBRARY)
    assert (data + "cudaEvent_t").encode() in project.shared_object(LIBRARY).read_bytes()
    assert "hipFree" in imports_of(project)


def test_host_code_is_converted_beside_a_cu_file_and_else_the_hint_says_why(project):
    host = "#include <c10/cuda/CUDAStream.h>\nint device(int* n) { return cudaGetDevice(n); }\n"
    build(project, {"host.cpp": host, "k.cu": KERNEL}, ROCM7)
    assert "hipGetDevice" in imports_of(project, ROCM7)
    project.torch(kernel("k", "rocm", ["host.cpp"]), {"host.cpp": "#include <cuda_runtime.h>\n"})
    assert "table that also lists a .cu file" in project.fail("build", "--variant", ROCM7)
