import ctypes
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any


def _load(load: Callable[[], Any]) -> Any:
    """Runs `load`. A vendor library that the system lacks comes from the installed wheels."""
    folders = ("nvidia/*/lib", "torch/lib", "_rocm_sdk_*/lib")
    tried = set()
    while True:
        try:
            return load()
        except (ImportError, OSError, RuntimeError) as error:
            missing = re.search(r"(lib[\w+-]+\.so[.\d]*): cannot open shared object", str(error))
            if not missing or missing[1] in tried:
                raise
            tried.add(missing[1])
            patterns = [f"{folder}/{missing[1]}" for folder in folders]
            found = [
                path for root in sys.path for glob in patterns for path in Path(root).glob(glob)
            ]
            if not found:
                raise
            ctypes.CDLL(str(found[0]))
