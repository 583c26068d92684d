"""Checks the names of the files that ship, and of the data that the code seems to read."""

import ast
import sys
import unicodedata
from collections.abc import Iterator
from pathlib import PurePath

from parsed import Finding, Module, Package


def texts_in(module: Module) -> Iterator[tuple[str, int]]:
    """String constants, but not docstrings."""
    statements = {id(node.value) for node in module.nodes if isinstance(node, ast.Expr)}
    for node in module.nodes:
        if (
            isinstance(node, ast.Constant)
            and isinstance(node.value, str)
            and id(node) not in statements
        ):
            yield node.value, node.lineno


def check_data(package: Package, unshipped: list[str]) -> Iterator[Finding]:
    """One finding for each extension that a string ends in."""
    data = [PurePath(path) for path in reversed(unshipped) if not path.endswith(".py")]
    by_ending = {path.suffix or path.name: path for path in data if "/." not in f"/{path}"}
    for file, module in package.modules.items() if by_ending else []:
        for text, line in texts_in(module) if file != "_ops.py" else []:
            for ending in [x for x in by_ending if text.endswith(x) and " " not in text]:
                message = f"seems to read {by_ending.pop(ending)}, which pyext does not ship"
                yield Finding("unshipped-data", message, file, line)


def check_layout(package: Package) -> Iterator[Finding]:
    # In a variant, such a folder is the shim that older clients load.
    nested = [x for x in package.files if x.startswith(f"{package.name}/") and x.endswith(".py")]
    if nested and not (package.is_built and "_ops.py" in package.files):
        message = "is in a folder named like the package, which older clients take for the package"
        yield Finding("layout", message, min(nested), fatal=True)


def check_shadowing(package: Package) -> Iterator[Finding]:
    sources = sorted(file for file in package.files if file.endswith(".py"))
    for file in sources:
        path = PurePath(file).with_suffix("")
        if (taken := package.find(path)) != file:
            which = "kbuild's own " if file == "_ops.py" else ""
            message = f"hides {which}{file}: Python takes it for the same module"
            yield Finding("module-clash", message, taken or file)
        elif str(path) in package.folders and any(x.startswith(f"{path}/") for x in sources):
            message = f"hides the modules in {path}/: Python takes it for that name"
            yield Finding("module-clash", message, file)
    for name in sorted(sys.stdlib_module_names):
        if (file := package.find(PurePath(name)) or "").endswith((".py", ".so")):
            message = f"hides the standard module '{name}' wherever the variant is on sys.path"
            yield Finding("module-clash", message, file)
    if package.name in {"kernels", "torch", "triton", *sys.stdlib_module_names}:
        message = f"installed from a wheel, the package clashes with the module '{package.name}'"
        yield Finding("module-clash", message, "__init__.py")


def check_spelling(package: Package) -> Iterator[Finding]:
    """A user's file system may ignore letter case, and how an accent is encoded."""
    written_by_kbuild = [
        "_ops.py",
        "kbuild-sbom.cdx.json",
        "metadata.json",
        "provenance.intoto.json",
    ]
    first: dict[str, str] = {}
    for path in [*written_by_kbuild, *sorted(package.files | package.folders)]:
        other = first.setdefault(unicodedata.normalize("NFD", path).casefold(), path)
        if other != path and PurePath(other).parent == PurePath(path).parent:
            yield Finding("module-clash", f"is the same name as {other} on some file systems", path)


def check_files(package: Package, unshipped: list[str]) -> Iterator[Finding]:
    yield from check_layout(package)
    yield from check_shadowing(package)
    yield from check_spelling(package)
    yield from check_data(package, unshipped)
