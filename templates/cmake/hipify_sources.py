"""Writes a copy of the sources in which Torch's hipify has converted CUDA to HIP."""

import contextlib
import importlib
import io
import json
import sys
import tempfile
from pathlib import Path
from types import ModuleType

RUNTIME_INCLUDE = '#include "hip/hip_runtime.h"\n'


def load_hipify(torch_utils: Path) -> ModuleType:
    sys.path.insert(0, str(torch_utils))
    return importlib.import_module("hipify.hipify_python")


def convert(hipify: ModuleType, name: Path, original: bytes) -> bytes:
    """Hipify sees the file alone, so it renames neither the file nor the project's includes."""
    # Latin-1 carries any bytes through a tool that insists on valid UTF-8.
    text = original.removeprefix(b"\xef\xbb\xbf").decode("latin-1").replace("\r\n", "\n")
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stderr(io.StringIO()):
        source = Path(folder, "kbuild-input" + name.suffix)
        source.write_text(text, encoding="utf-8")
        results = hipify.hipify(
            project_directory=folder,
            output_directory=folder,
            extra_files=[str(source)],
            hipify_extra_files_only=True,
            is_pytorch_extension=True,
            # Clang takes <<<...>>> as it is, and the rewrite breaks on some template arguments.
            hip_clang_launch=True,
            show_progress=False,
        )
        output = Path(results[str(source)].hipified_path or source).read_text(encoding="utf-8")
    converted = output.removeprefix(hipify.HIPIFY_C_BREADCRUMB)
    if converted.startswith(RUNTIME_INCLUDE) and not text.startswith(RUNTIME_INCLUDE):
        # Keeps diagnostics on the author's line numbers.
        converted = RUNTIME_INCLUDE + "#line 1\n" + converted.removeprefix(RUNTIME_INCLUDE)
    return converted.encode("latin-1")


def renames_anything(hipify: ModuleType, code: str) -> bool:
    # With that include in it, hipify adds none. It overlooks a name at the very end.
    text = (RUNTIME_INCLUDE + code.replace("\r", "") + "\n").encode("latin-1")
    return convert(hipify, Path("code.h"), text) != text


def main() -> None:
    torch_utils, sources, destination, stamp = map(Path, sys.argv[1:])
    hipify = load_hipify(torch_utils)
    plan = json.loads(Path(__file__).with_name("hipify.json").read_bytes())
    converted = set(plan["converted"])
    for name in plan["files"]:
        content = (sources / name).read_bytes()
        if name in converted and b"\0" not in content:
            content = convert(hipify, Path(name), content)
        target = destination / name
        if not target.exists() or target.read_bytes() != content:
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(content)
    stamp.touch()


if __name__ == "__main__":
    main()
