"""Vendor libraries, device links, assembly and C: what a library needs, and that it loads."""

import ctypes
import importlib.metadata
import importlib.util
import json
import re
import sys
import zipfile
from pathlib import Path

import pytest
import tomllib
from harness import CPU, CUDA, PLAIN, ROCM7, ROOT, gpu_source, kernel, returning, run
from readers import cuda_images, dynamic_tags, hip_images, needed_beyond_the_system
from sboms import Sbom, license_of

CUDA_LIBRARY = "library-cu130-x86_64-linux"
ROCM_LIBRARY = "library-rocm72-x86_64-linux"
OLD_ROCM_LIBRARY = "library-rocm64-x86_64-linux"

# By the library that defines it: a header, and a function that it declares.
CUDA_CALLS = {
    "libcublas.so.13": ("cublas_v2.h", "cublasCreate"),
    "libcublasLt.so.13": ("cublasLt.h", "cublasLtCreate"),
    "libcudnn.so.9": ("cudnn.h", "cudnnGetVersion"),
    "libcufft.so.12": ("cufft.h", "cufftGetVersion"),
    "libcurand.so.10": ("curand.h", "curandGetVersion"),
    "libcusolver.so.12": ("cusolverDn.h", "cusolverDnCreate"),
    "libcusolverMg.so.12": ("cusolverMg.h", "cusolverMgCreate"),
    "libcusparse.so.12": ("cusparse.h", "cusparseCreate"),
    "libnccl.so.2": ("nccl.h", "ncclGetVersion"),
    "libnvrtc.so.13": ("nvrtc.h", "nvrtcVersion"),
}
ROCM_CALLS = {
    "libhipblas.so.3": ("hipblas/hipblas.h", "hipblasCreate"),
    "libhipblaslt.so.1": ("hipblaslt/hipblaslt-ext.hpp", "hipblaslt_ext::getIndexFromAlgo"),
    "libhipfft.so.0": ("hipfft/hipfft.h", "hipfftGetVersion"),
    "libhiprand.so.1": ("hiprand/hiprand.h", "hiprandGetVersion"),
    "libhiprtc.so.7": ("hip/hiprtc.h", "hiprtcVersion"),
    "libhipsolver.so.1": ("hipsolver/hipsolver.h", "hipsolverDnCreate"),
    "libhipsparse.so.4": ("hipsparse/hipsparse.h", "hipsparseCreate"),
    "librccl.so.1": ("rccl/rccl.h", "ncclGetVersion"),
    "librocblas.so.5": ("rocblas/rocblas.h", "rocblas_create_handle"),
}


def referring_to(*calls):
    includes = "".join(f"#include <{header}>\n" for header, _ in calls)
    pointers = ", ".join(f"(void*)&{function}" for _, function in calls)
    return f"{includes}void* functions[] = {{{pointers}}};\n"


def vendors_of(project, variant):
    runtimes = ("libcudart", "libamdhip64", "libtorch", "libc10", "libtvm", "libdl")
    needed = needed_beyond_the_system(project.shared_object(variant))
    return {name for name in needed if not name.startswith(runtimes)}


def locked_layers(project):
    return set(json.loads((project.path / "kbuild.lock").read_text())["layers"])


def test_every_cuda_library_is_linked_and_loads_under_torch(project):
    source = referring_to(*CUDA_CALLS.values()) + "#include <nvtx3/nvToolsExt.h>\n"
    project.torch(kernel("k", "cuda", ["k.cpp"]), {"k.cpp": source})
    project.write({"torch-ext/demo/__init__.py": "from ._ops import ops\n"}).build(CUDA)
    assert vendors_of(project, CUDA) == set(CUDA_CALLS)
    # Torch has not loaded cuSOLVERMg, and the host's own toolkit must not stand in for the wheel's.
    loader = ["/lib64/ld-linux-x86-64.so.2", "--inhibit-cache", sys.executable]
    script = "import kernels, pathlib, sys; kernels.get_local_kernel(pathlib.Path(sys.argv[1]))"
    script += "; print(open('/proc/self/maps').read())"
    env = {"LD_LIBRARY_PATH": None, "LD_BIND_NOW": "1"}
    maps = run(*loader, "-B", "-c", script, project.path, env=env).stdout
    assert "nvidia/cu13/lib/libcusolverMg.so.12" in maps


def test_only_what_is_called_is_linked_and_only_what_is_included_is_fetched(project):
    source = "#include <cublas_v2.h>\n// not <nccl.h>\n" + referring_to(("cufft.h", "cufftPlan1d"))
    tables = kernel("k", "cuda", ["k.cpp", "unused.h"]) + kernel("c", "cpu", ["c.cpp"])
    others = {"unused.h": "#include <nccl.h>\n", "c.cpp": "#include <cudnn.h>\n"}
    project.library(tables, {"k.cpp": source, **others}).build(CUDA_LIBRARY)
    assert vendors_of(project, CUDA_LIBRARY) == {"libcufft.so.12"}
    always = {"base", "gcc-14", "manylinux-gcc-14", "cuda-13.0"}
    assert locked_layers(project) == always | {"cufft-12.0"}


def test_a_toolkit_without_stubs_and_an_older_major_version(project):
    calls = [("cusolverDn.h", "cusolverDnCreate"), ("cuda.h", "cuMemcpyDtoH")]
    table = kernel("k", "cuda", ["k.cpp"], cxx_flags=["-DCUDA_API_PER_THREAD_DEFAULT_STREAM"])
    project.library(table, {"k.cpp": referring_to(*calls)})
    for toolkit, solver in (("cu134", "libcusolver.so.12"), ("cu126", "libcusolver.so.11")):
        variant = f"library-{toolkit}-x86_64-linux"
        project.build(variant)
        assert vendors_of(project, variant) == {solver, "libcuda.so.1"}


def test_the_driver_is_linked_and_its_absence_is_no_fault(project):
    source = referring_to(("cuda.h", "cuTensorMapEncodeTiled"))
    project.torch(kernel("k", "cuda", ["k.cpp"]), {"k.cpp": source}).build(CUDA)
    assert vendors_of(project, CUDA) == {"libcuda.so.1"}
    assert project.json("check", "--load", "--for-python", sys.executable)["ok"]


def test_a_function_that_is_only_named_like_a_vendors_stays_undefined(project):
    source = referring_to(("cuda.h", "cuInit")) + returning("cuMine()", 'extern "C" int cuMine();')
    project.library(kernel("k", "cuda", ["k.cpp"]), {"k.cpp": source})
    assert "undefined reference to `cuMine'" in project.fail("build", "--variant", CUDA_LIBRARY)
    project.torch(kernel("k", "cuda", ["k.cpp"]), {})
    assert "nothing that it loads with defines cuMine" in project.fail("build", "--variant", CUDA)


def test_every_rocm_library_is_linked_in_every_framework(project):
    table = kernel("k", "rocm", ["k.cpp"])
    calls = *ROCM_CALLS.values(), ("hipblaslt/hipblaslt-ext-op.h", "hipblasltExtAMax")
    project.library(table, {"k.cpp": referring_to(*calls)})
    assert "warning" not in project.kbuild("build", "--variant", ROCM_LIBRARY).stderr
    assert vendors_of(project, ROCM_LIBRARY) == set(ROCM_CALLS)
    project.torch(table, {}).build(ROCM7)
    assert vendors_of(project, ROCM7) == set(ROCM_CALLS)

    project.edit("build.toml", '[torch]\nsrc = ["torch-ext/binding.cpp"]', "[tvm-ffi]\nsrc = []")
    project.write({"tvm-ffi-ext/demo/__init__.py": ""}).build("tvm-ffi01-rocm72-x86_64-linux")
    assert vendors_of(project, "tvm-ffi01-rocm72-x86_64-linux") == set(ROCM_CALLS)


def test_rocm_6_has_its_own_library_versions(project):
    calls = [ROCM_CALLS[name] for name in ("libhipblas.so.3", "libhipfft.so.0", "librccl.so.1")]
    project.library(kernel("k", "rocm", ["k.cpp"]), {"k.cpp": referring_to(*calls)})
    project.build(OLD_ROCM_LIBRARY)
    expected = {"libhipblas.so.2", "libhipfft.so.0", "librccl.so.1"}
    assert vendors_of(project, OLD_ROCM_LIBRARY) == expected


def test_rocm_6_links_only_the_c_interface_of_hipblaslt(project):
    source = referring_to(("hipblaslt/hipblaslt.h", "hipblasLtMatmul"))
    project.library(kernel("k", "rocm", ["k.cpp"]), {"k.cpp": source}).build(OLD_ROCM_LIBRARY)
    assert vendors_of(project, OLD_ROCM_LIBRARY) == {"libhipblaslt.so.0"}
    project.write({"k.cpp": referring_to(ROCM_CALLS["libhipblaslt.so.1"])})
    failure = project.fail("build", "--variant", OLD_ROCM_LIBRARY)
    assert "calls the C++ interface of libhipblaslt.so.0" in failure


@pytest.mark.parametrize(
    ("variant", "library", "trusted"),
    [
        (CUDA, "libcublas.so.13", True),
        (CUDA, "libcusolver.so.12", False),
        (ROCM7, "libhipblas.so.3", False),
    ],
)
def test_the_audit_trusts_only_what_torch_was_seen_to_need(project, variant, library, trusted):
    backend = "cuda" if variant == CUDA else "rocm"
    source = referring_to((CUDA_CALLS | ROCM_CALLS)[library])
    project.torch(kernel("k", backend, ["k.cpp"]), {"k.cpp": source}).build(variant)
    run("patchelf", "--remove-needed", library, project.shared_object(variant))
    project.kbuild("hash")
    report = project.json("check", status=0 if trusted else 1)
    messages = [x["message"] for x in report["findings"] if x["check"] == "undefined-symbol"]
    assert all("is not linked with" in text for text in messages)
    assert len(messages) == (0 if trusted else 1)


def test_the_libraries_that_torch_is_trusted_to_need():
    torch = Path(importlib.util.find_spec("torch").origin).parent
    needed = {name.split(".")[0] for name in dynamic_tags(torch / "lib/libtorch_cuda.so", "needed")}
    vendors = tomllib.loads((ROOT / "catalog/abi/vendors.toml").read_text())["cuda"]
    trusted = {f"lib{name}" for name, row in vendors.items() if "with-torch" in row}
    assert "libcublas" in trusted and trusted <= needed


def test_vector_math_and_wide_atomics(project):
    source = """
        #include <atomic>
        #include <cmath>
        struct Pair { double value; long index; };
        std::atomic<Pair> best;
        float in[64], out[64];
        extern "C" int answer() {
          for (int i = 0; i < 64; ++i) out[i] = std::exp(in[i]);
          best = Pair{out[63], 41};
          return best.load().value + best.load().index;
        }
    """
    project.library(kernel("k", "cpu", ["k.cpp"], cxx_flags=["-ffast-math"]), {"k.cpp": source})
    project.build(PLAIN)
    assert vendors_of(project, PLAIN) == {"libatomic.so.1", "libmvec.so.1"}
    assert project.answer() == 42


RELOCATABLE = {
    "helper.cu": "#include <cuda_runtime.h>\n__device__ float twice(float x) { return x + x; }\n"
    "__global__ void clear(float* p) { *p = 0; }\n"
    'extern "C" void reset(float* p, cudaStream_t s) { clear<<<1, 1, 0, s>>>(p); }\n',
    "k.cu": """
        #include <cuda_runtime.h>
        __device__ float twice(float x);
        __global__ void fill(float* p) { p[threadIdx.x] = twice(p[threadIdx.x]); }
        extern "C" void launch(float* p, cudaStream_t s) { fill<<<1, 32, 0, s>>>(p); }
    """,
}


@pytest.mark.parametrize("variant", [CUDA_LIBRARY, OLD_ROCM_LIBRARY, ROCM_LIBRARY])
def test_relocatable_device_code_is_linked_across_tables(project, layers, variant):
    if variant == CUDA_LIBRARY:
        backend, keys = "cuda", {"cuda_flags": ["-rdc", "true"], "cuda_capabilities": ["9.0"]}
    else:
        backend, keys = "rocm", {"hip_flags": ["-fgpu-rdc"], "rocm_archs": ["gfx942"]}
    tables = kernel("a", backend, ["helper.cu"], **keys) + kernel("b", backend, ["k.cu"], **keys)
    project.library(tables, RELOCATABLE).build(variant)
    library = project.shared_object(variant)
    if backend == "cuda":
        assert cuda_images(layers, library)[0] == {"sm_90"}
    else:
        assert hip_images(layers, library) == {"gfx942"}
    (code,) = project.json("inspect", library)["libraries"][0]["code"]
    assert {entry["name"] for entry in code["kernels"]} == {"clear(float*)", "fill(float*)"}
    assert project.json("verify")["ok"]

    project.write({"helper.cu": ""})
    error = project.fail("build", "--variant", variant)
    assert "device-link" in error and "twice" in error


def test_a_device_link_keeps_a_gpu_that_a_flag_adds(project, layers):
    flags = ["-rdc=true", "-gencode", "arch=compute_80,code=sm_80"]
    table = kernel("k", "cuda", list(RELOCATABLE), cuda_flags=flags, cuda_capabilities=["9.0"])
    project.library(table, RELOCATABLE).build(CUDA_LIBRARY)
    assert cuda_images(layers, project.shared_object(CUDA_LIBRARY))[0] == {"sm_80", "sm_90"}


def test_a_kernel_that_launches_a_kernel(project):
    source = """
        __global__ void child(int* p) { *p = 1; }
        __global__ void parent(int* p) { child<<<1, 1>>>(p); }
        extern "C" void launch(int* p, cudaStream_t s) { parent<<<1, 1, 0, s>>>(p); }
    """
    table = kernel("k", "cuda", ["k.cu"], cuda_flags=["-rdc=true"], cuda_capabilities=["8.0+PTX"])
    project.torch(table, {"k.cu": source}).build(CUDA)
    assert project.metadata(CUDA)["backend"]["archs"] == ["8.0+PTX"]
    assert "NVIDIA" in license_of(Sbom.of(project, CUDA).named("libcudadevrt.a", "static"))
    project.build(CUDA, "--gpu-arch", "sm_80")
    assert project.metadata(CUDA)["backend"]["archs"] == ["8.0"]
    assert project.json("check", "--load", "--for-python", sys.executable)["ok"]


def test_assembly_and_c_get_their_flags_from_the_settings(project):
    files = {
        "sum.S": '#include "body.S"\n// #include "seven.s"\n'
        '#if 0\n#include "gen/seven.s"\n#endif\n',
        "body.S": ".globl sum\n.type sum, @function\nsum: lea OFFSET(%rdi,%rsi), %eax\nret\n",
        "seven.s": ".globl seven\n.type seven, @function\nseven: mov $7, %eax\nret\n",
        "k.c": "int sum(int, int), seven(void);\n"
        "int answer(void) { return sum(seven(), OFFSET); }\n",
        "gpu.s": '.amdgcn_target "amdgcn-amd-amdhsa--gfx942"\n',
    }
    project.library(kernel("k", "cpu", list(files), cxx_flags=["-DOFFSET=1"]), files)
    project.edit("build.toml", '"cpu", "cuda", "rocm"', '"cpu"')
    assert "cxx-flags do not reach C files" in project.kbuild("check-config").stderr
    project.edit("build.toml", 'cxx-flags = ["-DOFFSET=1"]', "")
    settings = (
        '[kernel.k]\nc-flags = ["-DOFFSET=10"]\n[library]\nfile-name = "my_{backend}{version}.so"'
    )
    log = project.write({"kbuild.toml": settings}).kbuild("build", "--variant", PLAIN).stderr
    assert "gpu.s is not assembled" in log and "body.S" not in log
    assert project.answer() == 27
    assert project.shared_object(PLAIN).name == "my_cpu.so"
    assert dynamic_tags(project.shared_object(PLAIN), "soname") == {"my_cpu.so"}


def test_assembly_for_another_processor_gets_a_hint(project):
    project.library(kernel("k", "cpu", ["neon.S"]), {"neon.S": "fmla v0.4s, v1.4s, v2.4s\n"})
    assert "assembled for each platform" in project.fail("build", "--variant", PLAIN)


@pytest.mark.parametrize(
    ("variant", "files", "layer"),
    [
        (CUDA_LIBRARY, {"k.cpp": "#if __has_include(<cufft.h>)\n#endif\n"}, "cufft"),
        (
            CUDA_LIBRARY,
            {"k.cpp": '#include "own/cufft.h"\n', "own/cufft.h": "#include <cufft.h>\n"},
            "cufft",
        ),
        (OLD_ROCM_LIBRARY, {"k.cpp": "// A dependency needs rocwmma/.\n"}, "rocwmma"),
    ],
)
def test_headers_come_for_other_ways_to_ask(project, variant, files, layer):
    table = kernel("k", "cuda" if variant == CUDA_LIBRARY else "rocm", list(files))
    added = project.library(table, files).json("lock", "--variant", variant)["added"]
    assert any(name.startswith(layer) for name in added)


def test_tables_that_share_a_source_get_architectures_that_go_together(project, layers):
    source = "__global__ void fill(float* p) { p[threadIdx.x] = 1; }\n"
    tables = [
        kernel("a", "cuda", ["k.cu"], cuda_capabilities=["10.0+PTX"]),
        kernel("b", "cuda", ["k.cu"], cuda_capabilities=["10.0f"]),
        kernel("c", "rocm", ["k.cu"], rocm_archs=["gfx90a"]),
        kernel("d", "rocm", ["k.cu"], rocm_archs=["gfx90a:xnack-"]),
    ]
    project.library("".join(tables), {"k.cu": source})
    project.build(CUDA_LIBRARY, "--variant", ROCM_LIBRARY)
    assert project.metadata(CUDA_LIBRARY)["backend"]["archs"] == ["10.0+PTX", "10.0f"]
    images = hip_images(layers, project.shared_object(ROCM_LIBRARY))
    assert images == {"gfx90a:xnack+", "gfx90a:xnack-"}
    assert project.json("verify")["ok"]


def test_each_table_has_its_own_cutlass(project):
    def source(name):
        # Through a pointer, so that the linker could take one release's function for the other's.
        body = "auto* volatile f = &cutlass::getVersionMinor; return f();"
        return f'#include <cutlass/version.h>\nextern "C" int {name}() {{ {body} }}\n'

    tables = [
        kernel("a", "cpu", ["a.cpp"], depends=["cutlass_3_5"]),
        kernel("b", "cpu", ["b.cpp"], depends=["cutlass_3_6"]),
        kernel("c", "cpu", ["c.cpp"]),
    ]
    project.library("".join(tables), {f"{name}.cpp": source(name) for name in "abc"}).build(PLAIN)
    library = ctypes.CDLL(str(project.shared_object(PLAIN)))
    assert (library.a(), library.b(), library.c()) == (5, 6, 6)

    project.edit("build.toml", '["b.cpp"]', '["b.cpp", "a.cpp"]')
    assert "cannot be compiled with both" in project.fail("check-config")


def test_the_stable_abi_shim_is_a_header_library(project, server):
    table = kernel("k", "cpu", ["k.cpp"], depends=["torch", "torch-stable-abi-shim"])
    header = "torch_stable_abi_shim/csrc/stable/ops.h"
    project.torch(table, {"k.cpp": f"#include <{header}>\nstatic_assert(FOUND);\n"})
    project.kbuild("lock", "--variant", CPU)
    files = {f"torch-stable-abi-shim/include/{header}": "#define FOUND 1\n"}
    project.pin_to_archive(server, "torch-stable-abi-shim", files)
    assert "never exercised the layer" in project.kbuild("build", "--variant", CPU).stderr


def test_a_library_that_torch_does_not_install_is_required_and_found(project, tmp_path):
    """The tests' Torch installs cuRAND. The stable ABI also serves the releases that do not."""
    source = referring_to(CUDA_CALLS["libcurand.so.10"], CUDA_CALLS["libcublas.so.13"])
    project.torch(kernel("k", "cuda", ["k.cpp"]), {"k.cpp": source})
    project.write({"torch-ext/demo/__init__.py": "from ._ops import ops\n"}).build(CUDA)
    assert "library-depends" not in project.metadata(CUDA)

    project.edit("build.toml", "[torch]\n", '[torch]\nstable-abi = "2.10"\nmaxver = "2.13"\n')
    stable = "torch-stable-abi210-cu130-x86_64-linux"
    project.build(stable, "--out", "../stable")
    folder = tmp_path / "stable" / stable
    depends = json.loads((folder / "metadata.json").read_text())["library-depends"]
    assert depends == {"libcurand.so.10": "nvidia-curand==10.*"}
    project.kbuild("package", "../stable", "--out", "../dist", "--wheels", "--pypi-wheel")
    wheels = list(tmp_path.glob("dist/**/*.whl"))
    for wheel in map(zipfile.ZipFile, wheels):
        (name,) = (name for name in wheel.namelist() if name.endswith("/METADATA"))
        assert re.findall("Requires-Dist: (nvidia.*)", wheel.read(name).decode()) == [
            "nvidia-curand==10.*"
        ]
    assert len(wheels) == 2
    # An extension has no _ops.py, so the wheel's check on import loads the library.
    guard = zipfile.ZipFile(max(wheels)).extract("demo/_kbuild_guard.py", tmp_path)
    script = "import runpy, sys; runpy.run_path(sys.argv[1]); print(open('/proc/self/maps').read())"
    assert "nvidia/cu13/lib/libcurand" in run(sys.executable, "-c", script, guard).stdout

    # A library that no wheel has stands for one that is not installed.
    (library,) = folder.glob("*.so")
    run("patchelf", "--replace-needed", "libcurand.so.10", "libcurand.so.99", library)
    metadata = folder / "metadata.json"
    metadata.write_text(metadata.read_text().replace("libcurand.so.10", "libcurand.so.99"))
    script = "import importlib, sys; importlib.import_module(sys.argv[1])"
    error = run(sys.executable, "-Bc", script, stable, cwd=folder.parent, status=1).stderr
    assert "pip install 'nvidia-curand==10.*'" in error


def test_the_catalog_knows_what_each_torch_release_installs():
    known = json.loads((ROOT / "catalog/abi/torch_wheels.json").read_text())
    releases = tomllib.loads((ROOT / "catalog/matrix.toml").read_text())["release"]
    assert set(known) == {row["version"] for row in releases if row["framework"] == "torch"}
    installed = {one.name for one in importlib.metadata.distributions()}
    assert set(known["2.13"]) <= installed


def test_machine_code_does_not_pass_between_tegra_and_other_gpus(project):
    tables = kernel("a", "cuda", ["a.cu"], cuda_capabilities=["8.6"])
    tables += kernel("b", "cuda", ["b.cu"], cuda_capabilities=["8.7"])
    files = {f"{name}.cu": gpu_source(name) for name in "ab"}
    log = project.library(tables, files).kbuild("build", "--variant", CUDA_LIBRARY).stderr
    assert "it loads on 8.6, 8.7, 8.9, but only some of its kernels can run there" in log
