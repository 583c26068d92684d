"""Lists the decorators that register an operator outside the build's own namespace."""

import ast
import json
import sys
from collections.abc import Iterator
from pathlib import Path


def last_name(call: ast.expr) -> str | None:
    if not isinstance(call, ast.Call):
        return None
    return (
        call.func.attr if isinstance(call.func, ast.Attribute) else getattr(call.func, "id", None)
    )


def unprefixed_names(module: ast.Module, decorators: list[str]) -> Iterator[ast.expr]:
    for statement in module.body:
        for decorator in getattr(statement, "decorator_list", []):
            if last_name(decorator) in decorators and decorator.args:
                name = decorator.args[0]
                if last_name(name) != "add_op_namespace_prefix":
                    yield name


def main() -> None:
    package, report, *decorators = sys.argv[1:]
    findings = []
    for path in sorted(Path(package).rglob("*.py")):
        try:
            module = ast.parse(path.read_bytes())
        except (SyntaxError, ValueError):
            # It may be written for a newer Python than this one.
            continue
        findings += [
            {"file": str(path.relative_to(package)), "line": x.lineno, "column": x.col_offset + 1}
            for x in unprefixed_names(module, decorators)
        ]
    Path(report).write_text(json.dumps(findings))


if __name__ == "__main__":
    main()
