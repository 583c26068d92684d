"""ROCm 7, and what a lock from before it keeps."""

import json
import re
import shutil

from harness import ROCM, ROCM7, ROOT, gpu_source, kernel
from readers import dynamic_tags, hip_images
from test_imports import import_sdk, install_rocm

EARLIER = ROOT / "tests/releases/0.1.0/locked"


def names(project, *selection):
    return project.kbuild("list-variants", *selection).stdout.split()


def layers_in(project, variant):
    statement = json.loads(
        (project.path / "build" / variant / "provenance.intoto.json").read_text()
    )
    return statement["predicate"]["buildDefinition"]["internalParameters"]["layers"]


def test_rocm_7_is_the_default(project):
    project.torch(kernel("k", "rocm", ["k.cu"]), {"k.cu": gpu_source()})
    newest = [f"torch{release}-cxx11-rocm72-x86_64-linux" for release in (214, 215)]
    assert names(project, "--backend", "rocm") == newest
    assert names(project, "--backend", "rocm", "--quick") == newest[1:]
    project.build(ROCM7)
    archs = set(project.metadata(ROCM7)["backend"]["archs"])
    assert archs >= {"gfx90a", "gfx942", "gfx950", "gfx1030", "gfx1100", "gfx1151", "gfx1201"}


def test_a_torch_extension_with_gfx950_code_is_reproducible(project, layers):
    source = """
        #include <ATen/cuda/CUDAConfig.h>
        #include <c10/cuda/CUDAStream.h>
        #if AT_HIPSPARSELT_ENABLED() || !AT_ROCM_ENABLED()
        #error
        #endif
        static_assert(TORCH_HIP_VERSION == 702 && ROCM_VERSION == 70200);
        using Halves = _Float16 __attribute__((ext_vector_type(8)));
        using Floats = float __attribute__((ext_vector_type(4)));
        __global__ void multiply(Halves* in, Floats* out) {
          *out = __builtin_amdgcn_mfma_f32_16x16x32_f16(in[0], in[1], *out, 0, 0, 0);
        }
        void launch(Halves* in, Floats* out) {
          multiply<<<1, 64, 0, c10::cuda::getCurrentCUDAStream()>>>(in, out);
        }
    """
    project.torch(kernel("k", "rocm", ["k.cu"], rocm_archs=["gfx950"]), {"k.cu": source})
    assert project.build(ROCM7)["speedups"]["split"] == 1
    assert hip_images(layers, project.shared_object(ROCM7)) == {"gfx950"}
    assert "libamdhip64.so.7" in dynamic_tags(project.shared_object(ROCM7), "needed")
    assert project.json("verify")["ok"]
    configuration = (layers["torch-2.13-hip"] / "include/ATen/hip/HIPConfig.h").read_text()
    assert configuration.count("#define AT_HIPSPARSELT_ENABLED") == 1


def test_rocwmma_for_rocm_7_comes_from_amds_package(project, server):
    table = kernel("k", "rocm", ["k.hip"], rocm_archs=["gfx950"])
    project.torch(table, {"k.hip": "#include <rocwmma/rocwmma.hpp>\n"})
    project.kbuild("lock", "--variant", ROCM7)
    header = "opt/rocm-7.2.4/include/rocwmma/rocwmma.hpp"
    project.pin_to_archive(server, "rocwmma-2.2", {header: ""})
    assert (
        "never exercised the layer rocwmma-2.2"
        in project.kbuild("build", "--variant", ROCM7).stderr
    )


def test_headers_in_hipccls_own_folder_are_found(project, layers, tmp_path):
    install_rocm(layers, tmp_path / "rocm")
    (tmp_path / "rocm/include/hipccl/hipcub").mkdir(parents=True)
    (tmp_path / "rocm/include/hipccl/hipcub/moved.hpp").write_text("constexpr int moved = 1;\n")
    settings = f'[[toolchain]]\ncompute = "{import_sdk(project, tmp_path / "rocm")}"\n'
    source = "#include <hipcub/moved.hpp>\nstatic_assert(moved == 1);\n"
    project.library(kernel("k", "rocm", ["k.cpp"]), {"k.cpp": source, "kbuild.toml": settings})
    project.build("library-rocm72-x86_64-linux")


def test_a_lock_from_the_first_release_keeps_its_variants_and_layers(project):
    shutil.copytree(EARLIER / "project", project.path, dirs_exist_ok=True)
    then = json.loads((EARLIER / "results.json").read_text())
    lock = (project.path / "kbuild.lock").read_text()
    for selection, variants in then["selections"].items():
        assert names(project, *selection.split()) == variants
        assert project.json("lock", *selection.split()) == {"added": [], "updated": []}
    log = project.kbuild("build", "--variant", ROCM, "--locked", "--offline").stderr
    assert layers_in(project, ROCM) == then["layers"]
    assert "lack hipfft/hipfft.h; `kbuild lock --update`" in log
    assert (project.path / "kbuild.lock").read_text() == lock

    error = project.fail("build", "--variant", ROCM7, "--locked", "--offline")
    assert "the store lacks rocm-7.2, torch-2.13-rocm72\n" in error

    project.kbuild("lock", "--update")
    assert json.loads((project.path / "kbuild.lock").read_text())["catalog"] == 3
    assert names(project, "--backend", "rocm", "--quick") == ["torch215-cxx11-rocm72-x86_64-linux"]
    project.build(ROCM7)
    assert "llvm" in layers_in(project, ROCM7)


def test_a_lock_keeps_its_rows_and_default_architectures(project, tmp_path):
    project.torch(kernel("k", "rocm", ["k.cu"]), {"k.cu": ""}).kbuild("lock", "--variant", ROCM7)
    rows = ["torch210-cxx11-rocm70-x86_64-linux", "torch213-cxx11-rocm100-x86_64-linux"]
    selection = ["--variant=torch210-*", "--variant=torch213-*", "--backend=rocm"]

    def offer():
        project.kbuild("generate", "--variant", ROCM7, "--out", tmp_path / "cmake")
        cmake = (tmp_path / "cmake" / ROCM7 / "all/CMakeLists.txt").read_text()
        return set(names(project, *selection)), set(re.findall(r"gfx\w+", cmake))

    now = offer()
    project.edit("kbuild.lock", '"catalog": 3', '"catalog": 2')
    added = [new - old for new, old in zip(now, offer(), strict=True)]
    assert added == [set(rows), {"gfx1102", "gfx1103", "gfx1150", "gfx1151"}]


def test_such_a_lock_can_still_ask_for_what_is_new(project):
    project.torch(kernel("k", "rocm", ["k.cpp"]), {"k.cpp": ""})
    shutil.copy(ROOT / "tests/releases/0.1.0/project/kbuild.lock", project.path)
    assert "rocm-7.2-debian" in project.json("lock", "--variant", "torch215-*-rocm72-*")["added"]
    assert json.loads((project.path / "kbuild.lock").read_text())["version"] == 1
    assert names(project, "--backend", "rocm", "--quick") == [ROCM]


def test_what_such_a_lock_gains_stays(project):
    project.library(kernel("k", "cuda", ["k.cpp"]), {"k.cpp": "#include <cufft.h>\n"})
    shutil.copy(ROOT / "tests/releases/0.1.0/project/kbuild.lock", project.path)
    project.kbuild("lock", "--variant", "library-cu130-*")
    project.build("library-cu130-x86_64-linux", "--locked")


def test_under_such_a_lock_a_toolchain_of_ones_own_means_amds_packages(project):
    settings = '[[toolchain]]\ntorch = "2.13"\ncompute = "rocm72"\n'
    project.torch(kernel("k", "rocm", ["k.cpp"]), {"k.cpp": "", "kbuild.toml": settings})
    shutil.copy(ROOT / "tests/releases/0.1.0/project/kbuild.lock", project.path)
    assert {"rocm-7.2", "torch-2.13-rocm72"} <= set(
        project.json("lock", "--variant", ROCM7)["added"]
    )


def test_stable_abi_variants_keep_their_toolkits(project, tmp_path):
    project.torch(kernel("k", "rocm", ["k.cpp"]) + kernel("c", "cuda", ["k.cpp"]), {"k.cpp": ""})
    project.edit(
        "build.toml", "[torch]\n", '[torch]\nstable-abi = { cuda = "2.10", rocm = "2.10" }\n'
    )
    assert "torch-stable-abi210-cu130-x86_64-linux" in names(project)

    shutil.copy(EARLIER / "project/kbuild.lock", project.path)
    facts = json.dumps({"torch": "2.13", "backend": "rocm", "sdk": "7.2", "has_gpu": True})
    python = tmp_path / "python"
    python.write_text(f"#!/bin/sh\necho '{facts}'\n")
    python.chmod(0o755)
    assert names(project, "--for-python", python) == ["torch-stable-abi210-rocm72-x86_64-linux"]


def test_an_update_refuses_a_lock_from_a_newer_kbuild(project):
    project.library(kernel("k", "cpu", ["k.cpp"]), {"k.cpp": ""}).kbuild("lock")
    project.edit("kbuild.lock", '"catalog": 3', '"catalog": 99')
    assert "upgrade kbuild" in project.fail("lock", "--update")


def test_amds_own_packages_can_be_chosen(project):
    settings = '[[toolchain]]\ntorch = "2.13"\ncompute = "rocm72-amd"\n'
    project.torch(kernel("k", "rocm", ["k.cpp"]), {"k.cpp": "", "kbuild.toml": settings})
    added = set(project.json("lock", "--variant", ROCM7)["added"])
    assert added >= {"rocm-7.2", "torch-2.13-rocm72", "libxml2"} and "llvm-22" not in added
