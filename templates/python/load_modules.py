"""Loads each module of a [torch-extension] variant, given as its dotted name and its file."""

import importlib
import importlib.util
import os
import signal
import sys


def load(name: str, path: str) -> int:
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None and spec.loader is not None
    try:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))
    except Exception as error:
        # Such a library is meant for torch.ops.load_library, and has been loaded by now.
        if "does not define module export function" not in str(error):
            print(f"{name}: {' '.join(str(error).split())}", flush=True)
            return 1
    return 0


sys.path = [entry for entry in sys.path if entry]
importlib.import_module("torch")
for module, file in zip(sys.argv[1::2], sys.argv[2::2], strict=True):
    # Two modules may register the same operators, as those for the CPU and a GPU often do.
    if os.fork() == 0:
        os._exit(load(module, file))
    if status := os.waitstatus_to_exitcode(os.wait()[1]):
        sys.exit(status if status > 0 else f"{module}: {signal.strsignal(-status)}")
