"""What is asked for is what the binary holds, and what the metadata says."""

import re

import pytest
from harness import CUDA, OLD_CUDA, ROCM, gpu_source, kernel, run, snapshot
from readers import cuda_images, hip_images


def test_cuda_suffixes_and_ptx(project, layers):
    project.torch(kernel("k", "cuda", ["k.cu"]), {"k.cu": gpu_source()})
    project.build(CUDA, "--gpu-arch", "8.0+PTX;9.0a 10.0f,sm_120")
    machine_code, ptx = cuda_images(layers, project.shared_object(CUDA))
    # cuobjdump names a family's code after its first member.
    assert {name.removesuffix("f") for name in machine_code} == {
        "sm_80",
        "sm_90a",
        "sm_100",
        "sm_120",
    }
    assert ptx == {"sm_80"}
    assert project.metadata(CUDA)["backend"]["archs"] == ["10.0f", "12.0", "8.0+PTX", "9.0a"]


def test_metadata_is_read_from_the_binary(project):
    flags = ["-gencode=arch=compute_70,code=sm_70", "-Xfatbin=-compress-all"]
    table = kernel("k", "cuda", ["k.cu"], cuda_capabilities=["9.0a"], cuda_flags=flags)
    project.torch(table, {"k.cu": gpu_source()}).build(OLD_CUDA)
    assert project.metadata(OLD_CUDA)["backend"]["archs"] == ["7.0", "9.0a"]


def test_each_kernel_has_its_own_architectures_and_flags(project):
    def only(arch, other):
        check = f"defined({other}) || !defined(MINE) || (__CUDA_ARCH__ && __CUDA_ARCH__ != {arch})"
        return f"#if {check}\n#error mixed\n#endif\n"

    project.torch(
        kernel("a", "cuda", ["a.cu"], cuda_capabilities=["8.0"], cuda_flags=["-DMINE", "-DA"])
        + kernel("b", "cuda", ["b.cu"], cuda_capabilities=["9.0a"], cuda_flags=["-DMINE", "-DB"]),
        {"a.cu": only(800, "B") + gpu_source("a"), "b.cu": only(900, "A") + gpu_source("b")},
    )
    result = project.kbuild("build", "--variant", CUDA, "--gpu-arch", "sm_90")
    assert "[kernel.a] declares none of --gpu-arch; it is built for 8.0" in result.stderr
    assert project.metadata(CUDA)["backend"]["archs"] == ["8.0", "9.0a"]


@pytest.mark.parametrize("flags", [[], ["--offload-compress"]])
def test_rocm_targets_beyond_the_defaults(project, layers, flags):
    project.torch(kernel("k", "rocm", ["k.cu"], hip_flags=flags), {"k.cu": gpu_source()})
    result = project.kbuild(
        *("build", "--variant", ROCM, "--gpu-arch", "gfx90a:xnack-,gfx1151,gfx999"),
        env={"PYTORCH_ROCM_ARCH": "gfx908"},
    )
    assert "rocm64 cannot build gfx999" in result.stderr
    assert hip_images(layers, project.shared_object(ROCM)) == {"gfx90a:xnack-", "gfx1151"}
    assert project.metadata(ROCM)["backend"]["archs"] == ["gfx1151", "gfx90a"]


def test_a_kernel_with_no_buildable_architecture_fails_before_any_download(project, tmp_path):
    project.torch(kernel("new", "cuda", ["k.cu"], cuda_capabilities=["10.0"]), {"k.cu": ""})
    error = project.fail("build", "--variant", OLD_CUDA, env={"KBUILD_HOME": tmp_path / "empty"})
    assert re.search(r"cu126.* none of the architectures of \[kernel.new\]: 10.0", error)
    assert not (tmp_path / "empty").exists()


def test_the_catalog_lists_what_the_compilers_accept(project, layers):
    listed = {row["name"]: row["archs"] for row in project.json("toolchain", "list")["toolchains"]}
    for variant, layer in ((CUDA, "cuda-13.0"), (OLD_CUDA, "cuda-12.6")):
        manual = run(layers[layer] / "bin/ptxas", "--help").stdout
        accepted = {f"{a}.{b}" for a, b in re.findall(r"'sm_(\d+)(\d[af]?)'", manual)}
        assert set(listed[variant]) == accepted
    clang = layers["llvm-19"] / "bin/clang"
    for arch in listed[ROCM]:
        run(clang, "-###", "-xhip", f"--offload-arch={arch}", "-nogpuinc", "-nogpulib", "/dev/null")


def test_hipify_converts_headers_however_they_are_reached(project):
    header = "#pragma once\n#include <cuda_runtime.h>\nusing Stream{0} = cudaStream_t;\n"
    files = {
        "my_cuda/k.cu": '#include "near.cuh"\n#include "../inc/both.h"\n#include <both.h>\n'
        "#include <far.h>\nStreamA a; StreamB b; StreamC c;\n" + gpu_source(),
        "my_cuda/near.cuh": header.format("A"),
        "my_cuda/nothing.cu": "int nothing_to_translate;\n",
        "inc/both.h": header.format("B") + "struct DefinedOnce {};\n",
        "inc/far.h": header.format("C"),
        "as_is.hip": 'static_assert(sizeof("cudaMalloc") == 11, "was converted");\n',
    }
    table = kernel("k", "rocm", list(files), include=["inc"], rocm_archs=["gfx942"])
    before = snapshot(project.torch(table, files).path)
    project.build(ROCM)
    assert snapshot(project.path).items() >= before.items()

    project.edit("my_cuda/k.cu", "StreamC c;", "StreamD d;")
    assert re.search(r"^my_cuda/k.cu:5:\d+: error", project.fail("build", "--variant", ROCM), re.M)
