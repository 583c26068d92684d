"""Checks a kernel's Python package by parsing it. None of it is run."""

import json
import sys
import warnings
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

from file_checks import check_files
from import_checks import check_imports, check_installed_imports
from operator_checks import check_operators
from parsed import Finding, Package
from syntax_checks import check_syntax, parse_modules


def check(folder: Path) -> Iterator[Finding]:
    request = json.loads(Path(__file__).with_name("request.json").read_bytes())
    modules, failures = parse_modules(folder, request["files"])
    package = Package(request["module"], set(request["files"]), modules, request["is_built"])
    yield from check_syntax(package, failures)
    if request["is_extension"]:
        yield from check_installed_imports(package)
        return
    yield from check_files(package, request["unshipped"])
    yield from check_imports(
        package, request["depends"] + [request["framework"]], request["left_out"]
    )
    if request["framework"] == "torch":
        yield from check_operators(package)


def main() -> None:
    folder, report = map(Path, sys.argv[1:])
    warnings.simplefilter("ignore")
    report.write_text(json.dumps([asdict(finding) for finding in check(folder)]))


if __name__ == "__main__":
    main()
