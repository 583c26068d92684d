"""Imports one variant's folder through the kernels client."""

import importlib
import inspect
import sys
from pathlib import Path

# With -c the current folder is on the path, where it could stand in for a missing module.
sys.path = [entry for entry in sys.path if entry]
importlib.import_module("torch")
load = importlib.import_module("kernels").get_local_kernel
# This machine's GPU, if it has one, need not be among the variant's.
options = {"check_arch": False} if "check_arch" in inspect.signature(load).parameters else {}
try:
    load(Path(sys.argv[1]), **options)
except Exception as error:
    # kbuild reports the last line, which in a trace would be a note of the client's.
    sys.exit(f"{type(error).__name__}: {' '.join(str(error).split())}")
