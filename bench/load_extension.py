"""Builds the sources in a compile_commands.json with torch.utils.cpp_extension."""

import importlib
import json
import os
import sys
from pathlib import Path

entries = json.loads(Path(sys.argv[1]).read_text())
words = [word for entry in entries for word in entry["arguments"]]
folders = [word[2:] for word in words if word.startswith(f"-I{entries[0]['directory']}")]
# The first holds registration.h.
folders = list(dict.fromkeys([words[words.index("-iquote") + 1], *folders]))
flags = ["-O3", "-DNDEBUG", "-DCUDA_KERNEL", "-DUSE_CUDA"]
# It would hide what kernel-builder's projects use.
restored = [
    f"-U__CUDA_NO_{name}__"
    for name in ("HALF_OPERATORS", "HALF_CONVERSIONS", "HALF2_OPERATORS", "BFLOAT16_CONVERSIONS")
]
importlib.import_module("torch.utils.cpp_extension").load(
    "peer",
    [entry["file"] for entry in entries],
    extra_include_paths=folders,
    extra_cflags=flags,
    extra_cuda_cflags=[*flags, *restored, "--extended-lambda", "--threads", os.environ["MAX_JOBS"]],
    extra_ldflags=[f"-L{os.environ['CUDA_HOME']}/targets/x86_64-linux/lib"],
    is_python_module=False,
)
