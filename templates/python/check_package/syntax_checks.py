"""Parses a package's modules, and judges those that Python refuses."""

import ast
import sys
from collections.abc import Iterator
from pathlib import Path, PurePath

from import_sites import imports_in
from parsed import Finding, Module, Package

# With one of these, a module may keep older Pythons from a file that has newer syntax.
VERSION_TESTS = {"SyntaxError", "hexversion", "version_info"}


def parse_modules(folder: Path, files: list[str]) -> tuple[dict[str, Module], list[Finding]]:
    modules, failures = {}, []
    for file in [x for x in files if x.endswith(".py")]:
        source = (folder / file).read_bytes()
        try:
            # Some faults, such as a misplaced return, show only in the compiler.
            compile(source, file, "exec", dont_inherit=True)
            modules[file] = Module(file, ast.parse(source))
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            reason = error.args[0] if error.args else "it nests too deeply"
            message = f"Python 3.{sys.version_info.minor} cannot parse it: {reason}"
            line = getattr(error, "lineno", 0) or 0
            is_refused = isinstance(error, SyntaxError | ValueError)
            failures.append(Finding("python-syntax", message, file, line, is_refused))
    return modules, failures


def is_meant_for_import(package: Package, file: str) -> bool:
    """A template or an old script may end in .py too."""
    path = PurePath(file)
    name = path.parent.name if path.stem == "__init__" else path.stem
    sites = [
        (module, entry)
        for module in package.modules.values()
        for entry in imports_in(module)
        if name in {*entry.module.split("."), *entry.names}
    ]
    if sites and name:
        return any(
            entry.guards.certain or not VERSION_TESTS & module.names for module, entry in sites
        )
    is_in_package = str(path.with_name("__init__.py")) in package.files or len(path.parts) == 1
    return is_in_package and (name.isidentifier() or not name)


def check_syntax(package: Package, failures: list[Finding]) -> Iterator[Finding]:
    for finding in failures:
        finding.fatal &= is_meant_for_import(package, finding.file)
        yield finding
