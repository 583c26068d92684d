"""The examples, built as they are, then read by other tools and loaded by the real client."""

import sys

import pytest
from harness import CPU, CUDA, ROCM, run, run_python
from readers import (
    assert_portable,
    cuda_images,
    dynamic_symbols,
    hip_images,
    needed_beyond_the_system,
)

TORCH = {"libtorch.so", "libtorch_cpu.so", "libc10.so"}


def run_own_tests(project, **options):
    output = run(sys.executable, "-B", "-m", "pytest", "tests", cwd=project.path, **options).stdout
    assert " passed" in output and "skipped" not in output


def test_swiglu_on_the_cpu(project):
    project.example("swiglu").build(CPU)
    run_own_tests(project, env={"CUDA_VISIBLE_DEVICES": ""})
    library = project.shared_object(CPU)
    assert_portable(library)
    assert needed_beyond_the_system(library) == TORCH | {"libgomp.so.1"}
    assert project.build(CPU)["compiles"] == {"run": 0, "cached": 3}


def test_two_uncommitted_edits_load_in_one_process(project):
    project.example("swiglu").commit()
    project.build(CPU, "--out", "../original")
    (binding,) = (path.relative_to(project.path) for path in project.path.glob("torch-ext/*.cpp"))
    for factor in ("2", "3"):
        project.example("swiglu").edit("cpu/span.h", "out[i] = g", f"out[i] = {factor} * g")
        project.edit(binding, "REGISTER_EXTENSION(", f"// {factor}\nREGISTER_EXTENSION(")
        result = project.build(CPU, "--out", f"../times-{factor}")
    # The third compile of the binding had its headers precompiled.
    assert result["speedups"]["precompiled"] >= 1
    project.kbuild("verify", "--against", "../times-3")
    ratios = run_python(
        """
        import sys, pathlib, kernels, torch
        x = torch.ones(1)
        loaded = [kernels.get_local_kernel(pathlib.Path(p), backend="cpu") for p in sys.argv[1:]]
        print(*(round(float(k.swiglu(x, x) / torch.nn.functional.silu(x)), 3) for k in loaded))
        """,
        *(project.path.parent / name for name in ("original", "times-2", "times-3")),
    )
    assert ratios.split() == ["1.0", "2.0", "3.0"]


def test_swiglu_for_cuda(project, layers):
    project.example("swiglu").build(CUDA, "--gpu-arch", "sm_90")
    library = project.shared_object(CUDA)
    assert cuda_images(layers, library) == ({"sm_90"}, set())
    assert project.metadata(CUDA)["backend"] == {"type": "cuda", "archs": ["9.0"]}
    assert_portable(library)
    cuda = {"libtorch_cuda.so", "libc10_cuda.so", "libcudart.so.13"}
    assert needed_beyond_the_system(library) == TORCH | cuda
    # Loading needs no GPU, and resolves every symbol against the real Torch.
    run_python(
        """
        import os, sys, pathlib, kernels, torch
        sys.setdlopenflags(os.RTLD_NOW)
        kernels.get_local_kernel(pathlib.Path(sys.argv[1]), check_arch=False).ops.swiglu
        """,
        project.path,
    )


def test_swiglu_on_a_gpu(project):
    if run_python("import torch; print(torch.cuda.is_available())").strip() != "True":
        pytest.skip("needs an NVIDIA GPU")
    project.example("swiglu").build(CUDA)
    run_own_tests(project)
    capture = ("test", "--current-env", "--for-python", sys.executable, "--graph-capture")
    assert "calls replay correctly" in project.kbuild(*capture).stdout
    project.edit("gpu/swiglu.cu", "getCurrentCUDAStream", "getDefaultCUDAStream")
    project.build(CUDA)
    assert "the replay differs" in project.kbuild(*capture, status=1).stdout


@pytest.mark.parametrize("example", ["swiglu", "rms-norm-hip"])
def test_for_rocm(project, layers, example):
    project.example(example).build(ROCM)
    library = project.shared_object(ROCM)
    assert hip_images(layers, library) == {"gfx90a", "gfx942"}
    assert project.metadata(ROCM)["backend"] == {"type": "rocm", "archs": ["gfx90a", "gfx942"]}
    assert_portable(library)
    rocm = {"libtorch_hip.so", "libc10_hip.so", "libamdhip64.so.6"}
    assert needed_beyond_the_system(library) == TORCH | rocm
    undefined = {s.name for s in dynamic_symbols(library) if s["st_shndx"] == "SHN_UNDEF"}
    assert "hipLaunchKernel" in undefined
    assert not any(name.startswith(("cuda", "_ZN3c104cuda")) for name in undefined)


def test_triton_example(project):
    result = project.example("softcap-triton").json("build")
    assert [variant["name"] for variant in result["variants"]] == ["torch-cuda", "torch-rocm"]
    run_own_tests(project)

    project.edit(
        "torch-ext/softcap_triton/__init__.py", 'add_op_namespace_prefix("softcap")', '"a::b"'
    )
    error = project.fail("build")
    assert "__init__.py:" in error and "op-namespace" in error
