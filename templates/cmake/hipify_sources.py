"""Writes a copy of the sources in which Torch's hipify has converted CUDA to HIP.

    hipify_sources.py TORCH_UTILS SOURCES HIPIFIED STAMP [--beside-originals]

With the option, some sources may be compiled as written, and the copy must agree with them.
"""

import contextlib
import importlib
import io
import json
import re
import sys
import tempfile
from pathlib import Path
from types import ModuleType

from conditionals import conditionals

RUNTIME_INCLUDE = '#include "hip/hip_runtime.h"\n'
# CUDA's headers that hipify overlooks, and HIP's header for what it has of each.
EQUIVALENTS = {
    "builtin_types.h": "hip/hip_runtime.h",
    "cooperative_groups/memcpy_async.h": "hip/hip_cooperative_groups.h",
    "cooperative_groups/reduce.h": "hip/hip_cooperative_groups.h",
    "cooperative_groups/scan.h": "hip/hip_cooperative_groups.h",
    "device_atomic_functions.h": "hip/hip_runtime.h",
    "device_launch_parameters.h": "hip/hip_runtime.h",
    "device_types.h": "hip/hip_runtime.h",
    "vector_functions.h": "hip/hip_runtime.h",
}
INCLUDE = re.compile(rb'^([ \t]*#[ \t]*include[ \t]*)[<"]([^>"\n]*)[>"]', re.MULTILINE)
# "operator<< <T>" is plain C++.
LAUNCH = re.compile(rb"operator\s*<<|<<( *)<([^;{}]*?)>>( *)>(?=\s*\()")


def load_hipify(torch_utils: Path) -> ModuleType:
    sys.path.insert(0, str(torch_utils))
    return importlib.import_module("hipify.hipify_python")


def text_of(content: bytes) -> str:
    # Latin-1 carries any bytes through a tool that insists on valid UTF-8.
    return re.sub(r"\r\n?", "\n", content.removeprefix(b"\xef\xbb\xbf").decode("latin-1"))


def convert(hipify: ModuleType, name: Path, original: bytes) -> bytes:
    """Hipify sees the file alone, so it renames neither the file nor the project's includes."""
    text = text_of(original)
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


def with_equivalent_headers(converted: bytes, own_names: set[str]) -> bytes:
    def replace(include: re.Match[bytes]) -> bytes:
        header = include[2].decode("latin-1")
        if header not in EQUIVALENTS or Path(header).name in own_names:
            return include[0]
        return include[1] + f"<{EQUIVALENTS[header]}>".encode()

    return INCLUDE.sub(replace, converted)


def with_launches_closed_up(converted: bytes) -> bytes:
    """nvcc takes "<< <" and ">> >", as Visual Studio writes them, but Clang does not."""
    return LAUNCH.sub(
        lambda it: it[0] if it[2] is None else b"<<<" + it[1] + it[2] + it[3] + b">>>", converted
    )


def with_branches_for_rocm(converted: bytes, original: bytes) -> bytes:
    """Restores each test, such as for __CUDACC__, under which ROCm has a branch of its own."""
    lines = converted.split(b"\n")
    old_lines = text_of(original).encode("latin-1").split(b"\n")
    added = len(lines) - len(old_lines)
    for conditional in conditionals(text_of(original)):
        if conditional.has_branch_for_rocm():
            for branch in conditional.branches:
                for line in branch.test_lines:
                    lines[added + line - 1] = old_lines[line - 1]
    return b"\n".join(lines)


def main() -> None:
    torch_utils, sources, destination, stamp = map(Path, sys.argv[1:5])
    hipify = load_hipify(torch_utils)
    plan = json.loads(Path(__file__).with_name("hipify.json").read_bytes())
    converted = set(plan["converted"])
    own_names = {Path(name).name for name in converted}
    for name in plan["files"]:
        content = original = (sources / name).read_bytes()
        if name in converted and b"\0" not in content:
            content = with_equivalent_headers(convert(hipify, Path(name), content), own_names)
            content = with_launches_closed_up(content)
            if "--beside-originals" in sys.argv[5:]:
                content = with_branches_for_rocm(content, original)
        target = destination / name
        if not target.exists() or target.read_bytes() != content:
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(content)
    stamp.touch()


if __name__ == "__main__":
    main()
