"""Torch's stable ABI, tvm-ffi and plain libraries, and what sources may assume in them."""

import re
import sys

from harness import CPU, CUDA, GENERAL, PLAIN, ROCM, gpu_source, kernel, returning, run, run_python
from readers import assert_portable, dynamic_tags, needed_beyond_the_system

STABLE_BINDING = """
#include <torch/csrc/stable/library.h>
#include "registration.h"
static_assert(TORCH_TARGET_VERSION == 0x20a000000000000);
int64_t twice(int64_t value);
STABLE_TORCH_LIBRARY_EXPAND(TORCH_EXTENSION_NAME, ops) { ops.def("twice(int value) -> int"); }
STABLE_TORCH_LIBRARY_IMPL_EXPAND(TORCH_EXTENSION_NAME, CompositeExplicitAutograd, ops) {
  ops.impl("twice", TORCH_BOX(&twice));
}
REGISTER_EXTENSION(TORCH_EXTENSION_NAME)
"""

CALL_TWICE = """
import sys, pathlib, kernels
print(kernels.get_local_kernel(pathlib.Path(sys.argv[1]), backend="cpu").ops.twice(21))
"""


def test_a_stable_abi_build_loads_in_another_torch(project):
    files = {
        "torch-ext/binding.cpp": STABLE_BINDING,
        "torch-ext/demo/__init__.py": "from ._ops import ops\n",
        "k.cpp": "long twice(long value) { return 2 * value; }\n",
    }
    project.torch(kernel("k", "cpu", ["k.cpp"]), files)
    project.edit("build.toml", "[torch]", '[torch]\nstable-abi = "2.10"')
    (variant,) = project.build("torch211-cxx11-cpu-*")["variants"]
    assert variant["name"] == "torch-stable-abi210-cpu-x86_64-linux"
    assert run_python(CALL_TWICE, project.path).strip() == "42"
    assert project.json("check-abi")["ok"]


def test_tvm_ffi(project):
    binding = """
        #include <tvm/ffi/function.h>
        long twice(long value);
        TVM_FFI_DLL_EXPORT_TYPED_FUNC(twice, twice);
        #if !defined(TVM_FFI_EXTENSION_NAME) || defined(USE_CUDA)
        #error wrong macros
        #endif
    """
    tables = kernel("a", "cpu", ["k.cpp"]) + kernel("b", "cuda", ["k.cpp", "k.cu"])
    project.write(
        {
            "build.toml": GENERAL + '[tvm-ffi]\nsrc = ["tvm-ffi-ext/binding.cpp"]\n' + tables,
            "tvm-ffi-ext/binding.cpp": binding,
            "tvm-ffi-ext/demo/__init__.py": "from ._ops import ops\n",
            "k.cpp": "long twice(long value) { return 2 * value; }\n",
            "k.cu": gpu_source("launch"),
        }
    )
    project.build("tvm-ffi01-cpu-*", "--variant", "tvm-ffi01-cu130-*", "--gpu-arch", "sm_90")
    assert run_python(CALL_TWICE, project.path).strip() == "42"
    assert project.metadata("tvm-ffi01-cu130-x86_64-linux")["backend"]["archs"] == ["9.0"]


def test_the_library_example(project):
    cuda, rocm = PLAIN.replace("cpu", "cu130"), PLAIN.replace("cpu", "rocm64")
    project.example("saxpy-library")
    project.build(PLAIN, "--variant", cuda, "--variant", rocm, "--gpu-arch", "sm_90,gfx942")
    for variant, runtime in (
        (PLAIN, set()),
        (cuda, {"libcudart.so.13"}),
        (rocm, {"libamdhip64.so.6"}),
    ):
        library = project.shared_object(variant)
        assert dynamic_tags(library, "soname") == {f"libsaxpy_{variant.split('-')[1]}.so"}
        assert needed_beyond_the_system(library) == runtime
        assert (library.parent / "include/saxpy.h").exists()
        assert_portable(library)
    no_gpu = {"CUDA_VISIBLE_DEVICES": ""}
    run(sys.executable, "-B", "-m", "pytest", "tests", cwd=project.path, env=no_gpu)


def test_a_library_cannot_leave_a_symbol_undefined(project):
    project.library(kernel("k", "cpu", ["k.cpp"]), {"k.cpp": returning("gone()", "int gone();")})
    assert "undefined reference to `gone()'" in project.fail("build", "--variant", PLAIN)


def test_a_source_in_two_kernels_is_compiled_once_with_all_of_both(project):
    files = {
        "k.cu": "#include <a.h>\n#include <b.h>\nstatic_assert(A && B);\n" + gpu_source(),
        "a/a.h": "",
        "b/b.h": "",
    }
    project.torch(
        kernel(
            "a", "cuda", list(files), include=["a"], cuda_flags=["-DA"], cuda_capabilities=["8.0"]
        )
        + kernel(
            "b", "cuda", ["k.cu"], include=["b"], cuda_flags=["-DB"], cuda_capabilities=["9.0"]
        ),
        files,
    )
    assert project.build(CUDA)["compiles"]["run"] == 2
    assert project.metadata(CUDA)["backend"]["archs"] == ["8.0", "9.0"]


def test_what_sources_may_assume(project):
    def requiring(condition):
        return (
            f"#include <always.h>\n#if !({condition}) || !defined(NDEBUG)\n#error unmet\n#endif\n"
        )

    files = {
        "csrc/always.h": "",
        "cpu.cc": requiring("CPU_KERNEL && __cplusplus == 202002L && __GNUC__ == 14 && MINE"),
        "plain.c": requiring("!defined(__cplusplus)"),
        "cuda.cu": requiring(
            "CUDA_KERNEL && USE_CUDA && ENABLE_FP8 && !MINE && !__CUDA_NO_HALF_OPERATORS__"
        ),
        "own_standard.cpp": requiring("CUDA_KERNEL && __cplusplus == 201703L")
        + "#include <cuda.h>\n",
        "rocm.hip": requiring(
            "ROCM_KERNEL && USE_ROCM && __cplusplus == 201703L && TORCH_HIP_VERSION == 604"
        ),
        "rocm_host.cpp": requiring("__HIP_PLATFORM_AMD__ && MINE")
        + "#include <hip/hip_runtime.h>\n",
    }
    project.torch(
        kernel("a", "cpu", ["csrc/always.h", "cpu.cc", "plain.c"], cxx_flags=["-DMINE"])
        + kernel("b", "cuda", ["cuda.cu", "own_standard.cpp"], cxx_flags=["-DMINE", "-std=c++17"])
        + kernel("c", "rocm", ["rocm.hip", "rocm_host.cpp"], cxx_flags=["-DMINE"]),
        files,
    )
    result = project.build(CPU, "--variant", CUDA, "--variant", ROCM, "--gpu-arch", "9.0,gfx942")
    assert result["compiles"]["run"] == 9


def test_a_standard_that_torch_refuses_is_raised_where_its_headers_are_included(project):
    """The generated project shows it, so that no further Torch is fetched."""
    files = {
        "own.h": "#include <ATen/ATen.h>\n",
        "host.cpp": '#include "own.h"\n',
        "gpu.cu": '#include "own.h"\n',
        "plain.cpp": "#include <torch/headeronly/core/ScalarType.h>\n",
    }
    keys = {"cxx_flags": ["-std=gnu++17"], "cuda_flags": ["-std", "c++17"]}
    project.torch(kernel("k", "cuda", list(files), cuda_capabilities=["9.0"], **keys), files)
    for release, raised in (("213", "17"), ("214", "20")):
        variant = f"torch{release}-cxx11-cu130-x86_64-linux"
        log = project.kbuild("generate", "--variant", variant, "--out", "../out").stderr
        assert ("need C++20" in log) == (raised == "20")
        text = (project.path.parent / "out" / variant / "all/CMakeLists.txt").read_text()
        found = re.findall(r'set\(sources\s+"(\w+)[^$]*?\)\n(?:.+\n)*?.*SHELL:(.*)"', text)
        assert dict(found) == {
            "host": f"-std=gnu++{raised}",
            "gpu": f"-std c++{raised}",
        } | ({"plain": "-std=gnu++17"} if raised == "20" else {})


def test_a_library_names_the_cuda_libraries_that_it_uses(project):
    source = "#include <cublas_v2.h>\n#include <nvrtc.h>\n"
    source += "void* used[] = {(void*)cublasCreate, (void*)nvrtcVersion};\n"
    variant = PLAIN.replace("cpu", "cu130")
    project.library(kernel("k", "cuda", ["k.cpp"]), {"k.cpp": source}).build(variant)
    needed = needed_beyond_the_system(project.shared_object(variant))
    assert needed == {"libcublas.so.13", "libcudart.so.13", "libnvrtc.so.13"}
