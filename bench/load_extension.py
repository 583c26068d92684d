"""Builds the sources in a folder with torch.utils.cpp_extension."""

import importlib
import os
import sys
from pathlib import Path

folder = Path(sys.argv[1])
importlib.import_module("torch.utils.cpp_extension").load(
    "peer",
    [str(path) for pattern in ("*.cpp", "*.cu") for path in sorted(folder.rglob(pattern))],
    extra_cflags=["-O3", "-DNDEBUG"],
    extra_cuda_cflags=["-O3", "-DNDEBUG", "--threads", os.environ["MAX_JOBS"]],
    extra_ldflags=[f"-L{os.environ['CUDA_HOME']}/targets/x86_64-linux/lib"],
    is_python_module=False,
)
