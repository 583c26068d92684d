"""Checks a kernel's Python package by parsing it. None of it is run."""

import ast
import json
import sys
import warnings
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path, PurePath

REGISTRARS = {
    "custom_op",
    "register_fake",
    "register_kernel",
    "register_torch_dispatch",
    "register_vmap",
    "triton_op",
}
# Torch brings Triton, and the client is what loads the package.
ALWAYS_THERE = {"kernels", "torch", "triton", "typing_extensions", *sys.stdlib_module_names}
MODULES_OF = {"nvidia-cutlass-dsl": ["cutlass", "cuda"], "tvm-ffi": ["tvm_ffi"]}
IMPORT_ERRORS = {"BaseException", "Exception", "ImportError", "ModuleNotFoundError"}


@dataclass
class Finding:
    check: str
    message: str
    file: str
    line: int = 0
    fatal: bool = False


@dataclass
class Import:
    node: ast.Import | ast.ImportFrom
    certain: bool  # It runs whenever its module is imported.


def last_name(node: ast.AST | None) -> str | None:
    return node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", None)


def called_name(node: ast.AST) -> str | None:
    return last_name(node.func) if isinstance(node, ast.Call) else None


def is_optional(node: ast.AST) -> bool:
    """Whether the package can do without the imports in this statement's body."""
    if isinstance(node, ast.Try):
        return any(
            handler.type is None
            or any(last_name(x) in IMPORT_ERRORS for x in ast.walk(handler.type))
            for handler in node.handlers
        )
    return isinstance(node, ast.If) and (
        last_name(node.test) == "TYPE_CHECKING" or "'__main__'" in ast.unparse(node.test)
    )


def imports_in(parent: ast.AST, certain: bool = True) -> Iterator[Import]:
    skipped = getattr(parent, "body", []) if is_optional(parent) else []
    for node in ast.iter_child_nodes(parent):
        if isinstance(node, ast.Import | ast.ImportFrom):
            if node not in skipped:
                yield Import(node, certain)
        elif not isinstance(node, ast.expr) and node not in skipped:
            yield from imports_in(node, certain and isinstance(node, ast.ClassDef))


def absolute_roots(node: ast.Import | ast.ImportFrom) -> list[str]:
    if isinstance(node, ast.Import):
        return [alias.name.partition(".")[0] for alias in node.names]
    return [node.module.partition(".")[0]] if node.level == 0 and node.module else []


def relative_targets(file: str, node: ast.Import | ast.ImportFrom) -> Iterator[str]:
    """The files that the import may load."""
    if not isinstance(node, ast.ImportFrom) or not 0 < node.level <= len(PurePath(file).parents):
        return
    for alias in node.names:
        path = PurePath(file).parents[node.level - 1]
        for part in [*(node.module.split(".") if node.module else []), alias.name]:
            path /= part
            yield from (f"{path}.py", f"{path}/__init__.py")


def loaded_on_import(imports: dict[str, list[Import]]) -> set[str]:
    loaded, pending = set(), ["__init__.py"]
    while pending:
        file = pending.pop()
        if file in imports and file not in loaded:
            loaded.add(file)
            for entry in imports[file]:
                pending += relative_targets(file, entry.node) if entry.certain else []
    return loaded


def check_imports(
    modules: dict[str, ast.Module], name: str, depends: list[str]
) -> Iterator[Finding]:
    imports = {file: list(imports_in(module)) for file, module in modules.items()}
    loaded = loaded_on_import(imports)
    known = ALWAYS_THERE.union(*(MODULES_OF.get(entry, [entry]) for entry in depends))
    for file in sorted(imports, key=lambda file: file not in loaded):
        for entry in imports[file]:
            for root in absolute_roots(entry.node):
                line = entry.node.lineno
                if root in known:
                    continue
                if root == name:
                    message = f"imports its own package by the name '{name}'"
                    fatal = entry.certain and file in loaded
                    yield Finding("absolute-self-import", message, file, line, fatal)
                else:
                    known.add(root)
                    message = f"imports '{root}', which python-depends does not provide"
                    yield Finding("undeclared-import", message, file, line)


def is_fixed_name(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, str) and "::" in node.value


def check_namespaces(file: str, module: ast.Module) -> Iterator[Finding]:
    """Top-level decorators must be provably right; other registrations only not plainly wrong."""
    message = "registers an operator outside this build's namespace"
    decorators = [x for node in module.body for x in getattr(node, "decorator_list", [])]
    for node in ast.walk(module):
        if not isinstance(node, ast.Call) or not node.args:
            continue
        if called_name(node) in REGISTRARS and node in decorators:
            if called_name(node.args[0]) != "add_op_namespace_prefix":
                yield Finding("op-namespace", message, file, node.args[0].lineno, fatal=True)
        elif called_name(node) in {*REGISTRARS, "define"} and is_fixed_name(node.args[0]):
            yield Finding("op-namespace", message, file, node.args[0].lineno)


def texts_in(module: ast.Module) -> Iterator[tuple[str, int]]:
    """String constants, but not docstrings."""
    statements = {id(node.value) for node in ast.walk(module) if isinstance(node, ast.Expr)}
    for node in ast.walk(module):
        if (
            isinstance(node, ast.Constant)
            and isinstance(node.value, str)
            and id(node) not in statements
        ):
            yield node.value, node.lineno


def check_data(modules: dict[str, ast.Module], unshipped: list[str]) -> Iterator[Finding]:
    """One finding for each extension that a string ends in."""
    by_ending = {PurePath(path).suffix or PurePath(path).name: path for path in reversed(unshipped)}
    for file, module in modules.items() if by_ending else []:
        for text, line in texts_in(module):
            for ending in [x for x in by_ending if text.endswith(x) and " " not in text]:
                message = f"seems to read {by_ending.pop(ending)}, which pyext does not ship"
                yield Finding("unshipped-data", message, file, line)


def check_layout(files: list[str], name: str) -> Iterator[Finding]:
    # The one-file folder is the shim that older clients load.
    nested = [file for file in files if PurePath(file).parts[0] == name]
    if nested and "_ops.py" not in files:
        message = "is in a folder named like the package, which older clients take for the package"
        yield Finding("layout", message, nested[0], fatal=True)


def check(package: Path) -> Iterator[Finding]:
    request = json.loads(Path(__file__).with_name("request.json").read_bytes())
    files = sorted(str(path.relative_to(package)) for path in package.rglob("*.py"))
    modules = {}
    for file in files:
        try:
            modules[file] = ast.parse((package / file).read_bytes())
        except (SyntaxError, ValueError, RecursionError) as error:
            # Not fatal, since it may be written for a newer Python than this one.
            message = f"Python 3.{sys.version_info.minor} cannot parse it: {error.args[0]}"
            yield Finding("python-syntax", message, file, getattr(error, "lineno", 0) or 0)
    yield from check_layout(files, request["module"])
    depends = request["depends"] + [request["framework"]]
    yield from check_imports(modules, request["module"], depends)
    yield from check_data(modules, request["unshipped"])
    for file, module in modules.items() if request["framework"] == "torch" else []:
        yield from check_namespaces(file, module)


def main() -> None:
    package, report = map(Path, sys.argv[1:])
    warnings.simplefilter("ignore")
    report.write_text(json.dumps([asdict(finding) for finding in check(package)]))


if __name__ == "__main__":
    main()
