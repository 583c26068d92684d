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


def test_a_header_that_two_kinds_of_source_read_differently_is_named(project):
    header = "#if defined(__CUDACC__)\nusing Count = long;\n#elif defined(__HIPCC__)\n"
    header += "using Count = int;\n#endif\n"
    files = {
        "p.h": header,
        "a.cu": '#include <cuda_runtime.h>\n#include "p.h"\n',
        "b.cu": '#include <hip/hip_runtime.h>\n#include "p.h"\nstatic_assert(sizeof(Count) == 4);',
    }
    project.library(kernel("k", "rocm", list(files), rocm_archs=["gfx942"]), files)
    assert "p.h tests __CUDACC__" in project.kbuild("build", "--variant", LIBRARY).stderr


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
