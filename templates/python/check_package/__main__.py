"""Checks a kernel's Python package by parsing it. None of it is run."""

import ast
import json
import sys
import warnings
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

from file_checks import check_files
from import_checks import check_imports
from operator_checks import check_operators
from parsed import Finding, Module, Package


def parse(path: Path) -> ast.Module:
    source = path.read_bytes()
    # Some faults, such as a misplaced return, show only in the compiler.
    compile(source, path.name, "exec", dont_inherit=True)
    return ast.parse(source)


def check(folder: Path) -> Iterator[Finding]:
    request = json.loads(Path(__file__).with_name("request.json").read_bytes())
    modules = {}
    for file in request["files"]:
        try:
            if file.endswith(".py"):
                modules[file] = Module(file, parse(folder / file))
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            # Not fatal, since it may be written for a newer Python than this one.
            reason = error.args[0] if error.args else "it nests too deeply"
            message = f"Python 3.{sys.version_info.minor} cannot parse it: {reason}"
            yield Finding("python-syntax", message, file, getattr(error, "lineno", 0) or 0)
    package = Package(request["module"], set(request["files"]), modules, request["is_built"])
    yield from check_files(package, request["unshipped"])
    yield from check_imports(package, request["depends"] + [request["framework"]])
    if request["framework"] == "torch":
        yield from check_operators(package)


def main() -> None:
    folder, report = map(Path, sys.argv[1:])
    warnings.simplefilter("ignore")
    report.write_text(json.dumps([asdict(finding) for finding in check(folder)]))


if __name__ == "__main__":
    main()
