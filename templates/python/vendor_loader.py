import ctypes
import json
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any


def _wheel_with(library: str) -> str:
    """Empty unless the variant's metadata says that Torch does not install that library."""
    # In the zip layout, this file is in an archive beside the metadata.
    file = next(folder for folder in Path(__file__).parents if folder.is_dir()) / "metadata.json"
    metadata = json.loads(file.read_text("utf-8")) if file.exists() else {}
    return str(metadata.get("library-depends", {}).get(library, ""))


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
            if not found and (wheel := _wheel_with(missing[1])):
                raise ImportError(
                    f"this kernel needs {missing[1]}, which this Torch does not install. "
                    f"Run: pip install '{wheel}'"
                ) from error
            if not found:
                raise
            ctypes.CDLL(str(found[0]))
