"""Turns a compiler's options for GPUs into the spec's names for them."""

import os
import re

from record import Record
from stand_ins import AMD_GPU, CAPABILITY

OPTIONS = (
    *("-gencode", "--generate-code", "-arch", "--gpu-architecture", "-code", "--gpu-code"),
    *("--offload-arch", "--amdgpu-target"),
)
VARIABLES = {"cuda": "TORCH_CUDA_ARCH_LIST", "rocm": "PYTORCH_ROCM_ARCH"}


def _cuda_names(option: str, value: str) -> list[str]:
    virtual, _, code = value.partition("code=")
    # arch=compute_100f,code=sm_100 is compiled with the features of the family.
    for number in re.findall(r"compute_(\d+)f", virtual):
        code = re.sub(rf"sm_{number}\b", f"sm_{number}f", code)
    targets = re.findall(r"(sm|compute)_(\d+)(\d[af]?)", code or value)
    # With -arch alone, nvcc also keeps the PTX.
    keeps_ptx = option in ("-arch", "--gpu-architecture")
    return [
        f"{major}.{minor}" + ("+PTX" if keeps_ptx or kind == "compute" else "")
        for kind, major, minor in targets
    ]


def architectures_of(options: list[tuple[str, str]], record: Record) -> list[str]:
    """Empty for the toolkit's defaults."""
    if record.backend == "cuda":
        names = [name for option, value in options for name in _cuda_names(option, value)]
        stand_in = "{}.{}".format(*CAPABILITY)
    else:
        names = [name for _, value in options for name in re.findall(r"gfx[^,; ]+", value)]
        stand_in = AMD_GPU
    if not options:
        names = re.findall(r"[^,; ]+", os.environ.get(VARIABLES[record.backend], ""))
    # A wheel is not for the machine that builds it.
    if record.asked_for_gpu:
        record.gap(
            f"setup.py asks for this machine's GPU, and was told {stand_in}",
            "the default architectures stand for that one; check that no flag depends on it",
        )
        if {name.removesuffix("+PTX") for name in names} == {stand_in}:
            return []
    return names
