"""`inspect` agrees with the vendors' readers."""

import os
import re
import resource

from harness import CUDA, KBUILD, ROCM, kernel, run
from readers import cuda_images, hip_images

SOURCE = """
#include <cuda_runtime.h>
__global__ void staged(float* x, int n) {
  __shared__ float tile[256];
  volatile float own[64];
  for (int i = 0; i < n; ++i) own[i % 64] = x[i * n];
  tile[threadIdx.x] = own[n];
  __syncthreads();
  x[threadIdx.x] = tile[n];
}
"""


def test_cuda(project, layers):
    table = kernel("k", "cuda", ["k.cu"], cuda_capabilities=["8.0", "9.0+PTX"])
    project.torch(table, {"k.cu": SOURCE}).build(CUDA)
    path = project.shared_object(CUDA)
    (library,) = project.json("inspect")["libraries"]
    held = [{x["arch"] for x in library["code"] if x["ptx"] == ptx} for ptx in (False, True)]
    assert tuple(held) == cuda_images(layers, path)

    usage = run(layers["cuda-13.0"] / "bin/cuobjdump", "--dump-resource-usage", path).stdout
    kernels = [entry for code in library["code"] for entry in code["kernels"]]
    assert [
        (str(x["registers"]), str(x["stack_bytes"]), str(x["shared_bytes"])) for x in kernels
    ] == re.findall(r"REG:(\d+) STACK:(\d+) SHARED:(\d+)", usage)
    assert kernels[0]["name"] == "staged(float*, int)" and kernels[0]["stack_bytes"] == 256

    jit = {product: gpu["jit"] for gpu in library["gpus"] for product in gpu["products"]}
    assert (jit["H100"], jit["B200"], "T4" in jit) == (False, True, False)
    text = project.kbuild("inspect", path).stdout
    assert "CUDAProperties(min_capability=80, max_capability=sys.maxsize)" in text


def test_rocm(project, layers):
    table = kernel("k", "rocm", ["k.cu"], rocm_archs=["gfx942", "gfx1100"])
    project.torch(table, {"k.cu": SOURCE}).build(ROCM)
    (library,) = project.json("inspect")["libraries"]
    assert {x["arch"] for x in library["code"]} == hip_images(layers, project.shared_object(ROCM))
    for code in library["code"]:
        (entry,) = code["kernels"]
        assert (entry["shared_bytes"], entry["spills"]) == (1024, 0) and entry["registers"] > 0
    result = project.kbuild("inspect")
    assert "MI300X" in result.stdout and "also admits" in result.stderr

    project.build(ROCM, "--gpu-arch=gfx942")
    result = project.kbuild("inspect")
    assert "ROCMProperties(min_capability=94, max_capability=94)" in result.stdout
    assert "also admits" not in result.stderr


def test_other_files(project):
    assert "no GPU code" in project.kbuild("inspect", KBUILD).stdout
    assert "ELF" in project.write({"x.so": "text"}).fail("inspect", "x.so")


def test_a_library_that_cannot_be_read_whole_is_not_one_without_gpu_code(project):
    variant = "library-cu130-x86_64-linux"
    project.library(kernel("k", "cuda", ["k.cu"]), {"k.cu": SOURCE})
    project.build(variant, "--gpu-arch=sm_90")
    library = project.shared_object(variant)
    os.truncate(library, 3 << 30)
    assert "sm_90" in project.kbuild("inspect").stdout

    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))

    for command in (["inspect"], ["diff", library, library]):
        assert "ulimit -v" in project.fail(*command, preexec_fn=limit)
    library.unlink()
