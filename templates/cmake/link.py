"""Runs a link, and adds those libraries of vendors.toml that the result calls.

A link takes only a library's name and symbols from it, and the real ones are hundreds of megabytes
each. So where the toolkit has no stub of its own, one is made from what the headers declare.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import tomllib
from link_inputs import tool


def symbols_of(library: Path | str, which: str) -> set[str]:
    """Each as nm lists it: a kind, a space and a name, with a version if it has one."""
    return {line[17:] for line in tool("nm", "--dynamic", which, library).splitlines()}


def header_text(vendor: dict[str, Any], toolchain: Path) -> str:
    roots = [*toolchain.glob("*/include"), *toolchain.glob("*/targets/*/include")]
    headers = [path for root in roots for glob in vendor["headers"] for path in root.glob(glob)]
    return "\n".join(path.read_text("latin-1") for path in headers)


def declared(symbols: set[str], headers: str) -> set[str]:
    """The pattern alone decides for C++ names, and where the headers are the project's own."""
    if not headers:
        return symbols
    words = set(re.findall(r"\w+", headers))
    return {x for x in symbols if x.startswith("_Z") or re.sub("_pt(ds|sz)$", "", x) in words}


def require_same_classes(soname: str, symbols: set[str], macro: str, headers: str) -> None:
    """A class keeps its methods' names from one major version to the next, but not its layout."""
    major = re.search(rf"#define {macro}\s+(\d+)", headers)
    if major and not soname.endswith(f".{major[1]}") and any(x.startswith("_Z") for x in symbols):
        sys.exit(
            f"error: this code calls the C++ interface of {soname}, but the toolkit's headers are "
            f"those of version {major[1]}, whose classes differ. Call its C interface, or build "
            "for a later toolkit."
        )


def make_stub(soname: str, symbols: set[str], folder: Path) -> Path:
    source = "".join(
        f".globl {name}\n.type {name}, %function\n{name}:\n" for name in sorted(symbols)
    )
    stub, code = folder / soname, folder / "stub.o"
    tool("as", "--noexecstack", "-o", code, text=source)
    tool("ld", "-shared", "-soname", soname, "-o", stub, code)
    return stub


def stubs_for(library: str, toolchain: Path, backend: str, major: str, folder: Path) -> list[Path]:
    # What the runtime or the C library defines has a version by now.
    needed = {
        x[2:] for x in symbols_of(library, "--undefined-only") if x[0] == "U" and "@" not in x
    }
    vendors = tomllib.loads(Path(__file__).with_name("vendors.toml").read_text())[backend]
    stubs = []
    for name, vendor in vendors.items():
        called = {symbol for symbol in needed if re.fullmatch(vendor["symbols"], symbol)}
        if not called:
            continue
        headers = ""
        if stub := next(toolchain.glob(f"*/targets/*/lib/stubs/lib{name}.so"), None):
            called &= {x[2:].partition("@")[0] for x in symbols_of(stub, "--defined-only")}
        else:
            headers = header_text(vendor, toolchain)
            called = declared(called, headers)
        # In a cross build, the toolkit's stubs are for another machine.
        if stub is None or (toolchain / "cuda-target").exists():
            if major not in vendor["soname"]:
                continue
            soname = f"lib{name}.so.{vendor['soname'][major]}"
            if "major" in vendor:
                require_same_classes(soname, called, vendor["major"], headers)
            stub = make_stub(soname, called, folder)
        stubs += [stub] if called else []
        needed -= called
    return stubs


def main() -> int:
    toolchain, backend, major, *command = sys.argv[1:]
    # The first link shows what is still called once unused code is gone.
    first = subprocess.run([*command, "-Wl,-z,undefs"], check=False, stderr=subprocess.PIPE)
    if first.returncode == 0:
        with tempfile.TemporaryDirectory() as folder:
            output = command[command.index("-o") + 1]
            stubs = stubs_for(output, Path(toolchain), backend, major, Path(folder))
            if stubs or "-Wl,--no-undefined" in command:
                added = ["-Wl,--no-as-needed", *map(str, stubs)]
                return subprocess.run([*command, *added], check=False).returncode
    sys.stderr.buffer.write(first.stderr)
    return first.returncode


if __name__ == "__main__":
    sys.exit(main())
