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
