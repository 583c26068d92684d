"""Variants for aarch64: cross-compiled, read by other tools, and run under qemu."""

import re
import zipfile

import pytest
from auditing import summary
from extensions import answering, write_extension
from harness import ARM_CPU, ARM_CUDA, CPU, CUDA, PLAIN, gpu_source, kernel, returning, run
from readers import assert_portable, cpu_of, cuda_images, needed_beyond_the_system
from releases import HUB, as_published, variants_of
from sboms import Sbom

ARM_PLAIN = "library-cpu-aarch64-linux"
X86_CUDA = "library-cu130-x86_64-linux"


def test_the_example_passes_its_tests_under_qemu(project):
    # The user's store, so that Torch is installed once and not on every run.
    del project.env["KBUILD_HOME"]
    machine = """
import platform, subprocess, sys, torch
def test_machine():
    assert (platform.machine(), torch.__version__) == ("aarch64", "2.10.0+cpu")
    assert subprocess.check_output([sys.executable, "-c", "import os; print(os.uname()[4])"]) == (
        b"aarch64\\n"
    )
"""
    project.example("swiglu").write({"tests/test_machine.py": machine})
    assert "14 passed" in project.kbuild("test", "--variant", ARM_CPU).stdout
    library = project.shared_object(ARM_CPU)
    assert cpu_of(library) == "aarch64"
    assert_portable(library)


def test_check_loads_a_variant_under_qemu(project):
    del project.env["KBUILD_HOME"]
    init = "import platform\nfrom ._ops import ops\nraise ValueError('on ' + platform.machine())"
    project.torch(kernel("k", "cpu", ["k.cpp"]), {"k.cpp": "", "torch-ext/demo/__init__.py": init})
    project.build(ARM_CPU)
    (finding,) = project.json("check", "--load", status=1)["findings"]
    assert "on aarch64" in finding["message"]


def test_the_c_plus_plus_runtime_is_that_of_manylinux(project):
    source = """
        #include <charconv>
        #include <filesystem>
        #include <iostream>
        #include <mutex>
        void show(double x, char* text) {
          static std::once_flag once;
          std::call_once(once, [] { std::cout << std::filesystem::current_path(); });
          std::to_chars(text, text + 32, x);
        }
    """
    project.library(kernel("k", "cpu", ["k.cpp"]), {"k.cpp": source})
    assert project.build(ARM_PLAIN)["findings"] == []
    assert_portable(project.shared_object(ARM_PLAIN))


def test_cuda_code_is_compiled_for_each_platform(project, layers):
    source = gpu_source() + "__global__ void widen(const char* x, int* y) { *y = *x; }"
    project.library(kernel("k", "cuda", ["k.cu"], cuda_capabilities=["9.0+PTX"]), {"k.cu": source})
    project.build(X86_CUDA, "--variant", ARM_CUDA)
    library = project.shared_object(ARM_CUDA)
    assert cpu_of(library) == "aarch64"
    assert cuda_images(layers, library) == ({"sm_90"}, {"sm_90"})
    assert needed_beyond_the_system(library) <= {"libcudart.so.13", "ld-linux-aarch64.so.1"}
    assert_portable(library)

    def char_load(variant):
        dump = run(layers["cuda-13.0"] / "bin/cuobjdump", "-ptx", project.shared_object(variant))
        return re.search(r"ld\.global\.([su]8)", dump.stdout)[1]

    assert (char_load(X86_CUDA), char_load(ARM_CUDA)) == ("s8", "u8")
    project.kbuild("verify", "--platform", "aarch64")
    project.build(ARM_CUDA, "--lineinfo")


@pytest.mark.parametrize(("toolkit", "major"), [("cu128", 12), ("cu130", 13)])
def test_cuda_links_device_code_and_vendor_libraries(project, toolkit, major):
    variant = f"library-{toolkit}-aarch64-linux"
    files = {
        "a.cu": "__device__ int two(); __global__ void k(int* x) { *x = two(); }",
        "b.cu": "__device__ int two() { return 2; }",
        "c.cpp": "#include <cuda.h>\n#include <nvrtc.h>\n"
        "int start(int* x) { return cuInit(0) + nvrtcVersion(x, x); }",
    }
    project.library(kernel("k", "cuda", list(files), cuda_flags=["-rdc=true"]), files)
    project.build(variant, "--gpu-arch=9.0")
    needed = needed_beyond_the_system(project.shared_object(variant))
    assert needed >= {"libcuda.so.1", f"libnvrtc.so.{major}"}
    parts = {part["name"] for part in Sbom.of(project, variant).having("static")}
    assert ("libcudadevrt.a" in parts) == (major >= 13)
    launch = "__global__ void k(int*); __global__ void outer() { k<<<1, 1>>>(nullptr); }"
    project.write({"b.cu": files["b.cu"] + launch})
    result = project.kbuild("build", "--variant", variant, "--gpu-arch=9.0", status=int(major < 13))
    assert ("only from CUDA 12.9 on" in result.stderr) == (major < 13)


@pytest.mark.parametrize(
    ("backend", "source", "flags", "word"),
    [
        ("cpu", "k.cpp", {"cxx_flags": ["-O2", "-mavx2"]}, "-mavx2"),
        ("cpu", "k.cpp", {"cxx_flags": ["-march=x86-64-v3"]}, "-march=x86-64-v3"),
        ("cuda", "k.cu", {"cuda_flags": ["-Xcompiler", "-Wall,-mf16c"]}, "-mf16c"),
    ],
)
def test_another_cpu_s_flag_stops_the_build_before_it_starts(project, backend, source, flags, word):
    project.library(kernel("k", backend, [source], **flags), {source: "#error compiled\n"})
    log = project.fail("build", "--platform=aarch64", "--backend", backend, "--quick")
    assert f"[kernel.k] cannot be built for aarch64: {word} is only for x86_64" in log
    assert 'platforms = ["x86_64"]' in log and "#error" not in log


@pytest.mark.parametrize(
    "source", ["#include <cpuid.h>", 'bool wide = __builtin_cpu_supports("avx2");']
)
def test_another_cpu_s_code_gets_a_hint(project, source):
    project.library(kernel("k", "cpu", ["k.cpp"]), {"k.cpp": source})
    assert "#ifdef __x86_64__" in project.fail("build", "--variant", ARM_PLAIN)


@pytest.mark.parametrize("flag", ["-fcf-protection=full", "-mcmodel=medium", "-mrtm", "-march=knl"])
def test_a_rarer_flag_gets_a_hint(project, flag):
    project.library(kernel("k", "cpu", ["k.cpp"], cxx_flags=[flag]), {"k.cpp": ""})
    assert "meant for another CPU" in project.fail("build", "--variant", ARM_PLAIN)


def test_the_settings_limit_a_table_to_a_platform(project):
    tables = kernel("avx", "cpu", ["avx.cpp"], cxx_flags=["-mavx2"])
    tables += kernel("sve", "cpu", ["sve.cpp"], cxx_flags=["-march=armv8.2-a+sve"])
    files = {"avx.cpp": returning(1), "sve.cpp": returning("svcntb()", "#include <arm_sve.h>")}
    project.library(tables, files)
    assert "is only for aarch64" in project.fail("build", "--variant", PLAIN)
    settings = '[kernel.avx]\nplatforms = ["x86_64"]\n[kernel.sve]\nplatforms = ["arm64"]\n'
    project.write({"kbuild.toml": '[variants]\nplatforms = ["x86_64", "aarch64"]\n' + settings})
    built = project.json("build", "--backend=cpu")["variants"]
    assert [variant["name"] for variant in built] == [PLAIN, ARM_PLAIN]
    assert project.answer() == 1
    assert cpu_of(project.shared_object(ARM_PLAIN)) == "aarch64"


def test_the_audit_reads_aarch64_code(project):
    source = """
        #include <torch/csrc/stable/library.h>
        #include "registration.h"
        #define HIDDEN behind_a_macro
        #define OURS TORCH_EXTENSION_NAME
        STABLE_TORCH_LIBRARY_FRAGMENT(HIDDEN, m) {}
        STABLE_TORCH_LIBRARY_FRAGMENT(OURS, m) {}
        STABLE_TORCH_LIBRARY_FRAGMENT(piece_2, m) {}
        int only_on_x86();
        int call() { return only_on_x86(); }
    """
    project.torch(kernel("k", "cpu", ["k.cpp"], include=["torch-ext"]), {"k.cpp": source})
    found = project.build(ARM_CPU, status=1)["findings"]
    assert summary(found) == [("op-namespace", "warning")] * 2 + [("undefined-symbol", "error")]
    named = {x["message"].split("'")[1] for x in found if x["check"] == "op-namespace"}
    assert named == {"behind_a_macro", "piece_2"}


def test_openmp_is_found_through_a_torch_that_renames_it(project):
    del project.env["KBUILD_HOME"]
    variant = "torch29-cxx11-cpu-aarch64-linux"
    source = returning("omp_get_max_threads()", "#include <omp.h>")
    project.torch(kernel("k", "cpu", ["k.cpp"], cxx_flags=["-fopenmp"]), {"k.cpp": source})
    assert project.build(variant)["findings"] == []
    assert not any("gomp" in x for x in needed_beyond_the_system(project.shared_object(variant)))


def test_what_qemu_cannot_do_is_refused_before_a_build(project):
    project.torch(kernel("k", "cpu", ["k.cpp"]) + kernel("g", "cuda", ["k.cu"]), {})
    project.write({"k.cpp": "#error", "k.cu": "#error", "tests/test_nothing.py": ""})
    assert "under qemu" in project.fail("test", "--variant", ARM_CPU, "--sanitize")
    assert "qemu has no GPU" in project.fail("test", "--variant", "torch213-*-cu130-aarch64-*")


def test_a_release_carries_both_platforms(project, hub):
    project.env |= hub.env
    tables = kernel("k", "cpu", ["k.cpp"]) + kernel("g", "cuda", ["k.cpp"])
    project.torch(tables + HUB, {"k.cpp": returning(1)}).commit()
    remote = ("--variant", CPU, "--variant", CUDA, "--remote-cache", project.path.parent / "shared")
    for index in (1, 2):
        project.build(ARM_CPU, *remote, f"--shard={index}/2")
    assert project.build(ARM_CPU, *remote)["compiles"]["run"] == 0
    (package,) = project.json("package", "--out=../dist", "--wheels", "--pypi-wheel")["packages"]
    for wheels in ([variant["wheel"] for variant in package["variants"]], package["pypi_wheels"]):
        tags = {wheel["path"].rpartition("-")[2] for wheel in wheels}
        assert tags == {"manylinux_2_28_aarch64.whl", "manylinux_2_28_x86_64.whl"}
    for path in project.path.parent.glob("dist/**/pypi/*.whl"):
        held = {x.split("/")[1] for x in zipfile.ZipFile(path).namelist() if x.endswith(".so")}
        assert held == ({ARM_CPU} if "aarch64" in path.name else {CPU, CUDA})
    # The CPU's wheel stands in only on its own platform, and no Torch has ROCm on aarch64.
    indexes = {index["path"].removeprefix("index/") for index in package["indexes"]}
    assert indexes >= {"torch2.10-cu128", "torch2.13-cu130", "torch2.13-rocm7.2"}
    assert not indexes & {"torch2.10-rocm7.1", "torch2.13-cu126"}
    project.kbuild("upload")
    assert variants_of(hub.files("v1")) == as_published(project)


def test_an_extension_gets_the_platform_s_suffix(project):
    del project.env["KBUILD_HOME"]
    variant = ARM_CPU.replace("-aarch64", "-cp312-aarch64")
    write_extension(project, answering("demo._C", "cpu", 1)).build(variant)
    library = project.path / "build" / variant / "demo/_C.cpython-312-aarch64-linux-gnu.so"
    assert cpu_of(library) == "aarch64"
