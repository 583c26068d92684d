"""Reads what a kernel exports: the names in __all__, followed to their definitions."""

import ast
from collections.abc import Iterator
from pathlib import Path

Function = ast.FunctionDef | ast.AsyncFunctionDef
# A module is its file. None is anything whose shape the text does not show.
Definition = Function | ast.ClassDef | Path | None
# By dotted name: a function, or the word "class", "module" or "value".
Api = dict[str, Function | str]


def statements(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    """Also those under if, try and with. Fallbacks come first, so that the main branch wins."""
    for node in body:
        if isinstance(node, ast.If):
            yield from statements(node.orelse + node.body)
        elif isinstance(node, ast.Try):
            fallbacks = [line for handler in node.handlers for line in handler.body]
            yield from statements(fallbacks + node.body + node.orelse + node.finalbody)
        elif isinstance(node, ast.With):
            yield from statements(node.body)
        else:
            yield node


def assigned_names(node: ast.stmt) -> list[str]:
    targets = node.targets if isinstance(node, ast.Assign) else []
    if isinstance(node, ast.AnnAssign):
        targets = [node.target]
    return [target.id for target in targets if isinstance(target, ast.Name)]


def added_to_all(node: ast.stmt) -> list[ast.expr]:
    if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
        return [node.value] if "__all__" in assigned_names(node) else []
    if isinstance(node, ast.AugAssign):
        return [node.value] if ast.unparse(node.target) == "__all__" else []
    if isinstance(node, ast.Expr) and isinstance(call := node.value, ast.Call):
        return call.args if ast.unparse(call.func) in ("__all__.append", "__all__.extend") else []
    return []


def module_file(stem: Path) -> Path | None:
    choices = (stem / "__init__.py", stem.parent / f"{stem.name}.py")
    return next((path for path in choices if path.is_file()), None)


def imported_stem(file: Path, node: ast.ImportFrom) -> Path | None:
    if not 0 < node.level <= len(file.parents):
        return None
    return file.parents[node.level - 1].joinpath(*(node.module or "").split("."))


class Package:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.doubts: list[str] = []
        self.bodies: dict[Path, list[ast.stmt]] = {}

    def body(self, file: Path) -> list[ast.stmt]:
        if file not in self.bodies:
            self.bodies[file] = []
            try:
                self.bodies[file] = list(statements(ast.parse(file.read_bytes()).body))
            except (SyntaxError, ValueError):
                self.doubts.append(f"{file.relative_to(self.root)} does not parse")
        return self.bodies[file]

    def exported(self, file: Path) -> list[str] | None:
        values = [value for node in self.body(file) for value in added_to_all(node)]
        parts = [part for value in values for part in ast.walk(value)]
        if any(isinstance(part, ast.Name) and part.id != "__all__" for part in parts):
            self.doubts.append(f"__all__ is computed in {file.relative_to(self.root)}")
        names = [part.value for part in parts if isinstance(part, ast.Constant)]
        return [name for name in names if isinstance(name, str)] if values else None

    def find(self, file: Path, name: str, seen: frozenset[tuple[Path, str]]) -> Definition:
        if (file, name) not in seen:
            seen |= {(file, name)}
            for node in reversed(self.body(file)):
                if isinstance(node, Function | ast.ClassDef) and node.name == name:
                    return node
                if isinstance(node, ast.Assign | ast.AnnAssign) and name in assigned_names(node):
                    return self.evaluate(file, node.value, seen)
                if isinstance(node, ast.ImportFrom) and (
                    found := self.follow(file, node, name, seen)
                ):
                    return found
        return module_file(file.parent / name) if file.name == "__init__.py" else None

    def follow(
        self, file: Path, node: ast.ImportFrom, name: str, seen: frozenset[tuple[Path, str]]
    ) -> Definition:
        stem = imported_stem(file, node)
        if stem is None or not stem.is_relative_to(self.root):
            return None
        for alias in node.names:
            if (alias.asname or alias.name) in (name, "*"):
                own_name = name if alias.name == "*" else alias.name
                source = module_file(stem)
                return self.find(source, own_name, seen) if source else module_file(stem / own_name)
        return None

    def evaluate(
        self, file: Path, value: ast.expr | None, seen: frozenset[tuple[Path, str]]
    ) -> Definition:
        if isinstance(value, ast.Name):
            return self.find(file, value.id, seen)
        if isinstance(value, ast.Attribute):
            owner = self.evaluate(file, value.value, seen)
            return self.find(owner, value.attr, seen) if isinstance(owner, Path) else None
        return None

    def members(self, file: Path) -> list[str]:
        """Of an exported module, such as `layers`: its __all__, or else what it defines."""
        if (names := self.exported(file)) is not None:
            return names
        nodes = self.body(file)
        names = [node.name for node in nodes if isinstance(node, Function | ast.ClassDef)]
        if file.name == "__init__.py":
            imports = [node for node in nodes if isinstance(node, ast.ImportFrom) and node.level]
            aliases = [alias for node in imports if node.module != "_ops" for alias in node.names]
            names += [alias.asname or alias.name for alias in aliases]
        return [name for name in names if not name.startswith(("_", "*"))]

    def describe(self, name: str, definition: Definition, within: list[Path]) -> Api:
        if isinstance(definition, Function):
            return {name: definition}
        if isinstance(definition, ast.ClassDef):
            api: Api = {name: "class"}
            for node in statements(definition.body):
                if isinstance(node, Function) and (
                    not node.name.startswith("_") or node.name in ("__init__", "__call__")
                ):
                    api[f"{name}.{node.name}"] = node
            return api
        if definition is None:
            return {name: "value"}
        api = {name: "module"}
        for member in [] if definition in within else self.members(definition):
            found = self.find(definition, member, frozenset())
            api |= self.describe(f"{name}.{member}", found, [*within, definition])
        return api

    def api(self) -> Api:
        # Early builds keep the package in a folder of its name.
        entries = [*self.root.glob("__init__.py"), *sorted(self.root.glob("*/__init__.py"))]
        names = self.exported(entries[0]) if entries else None
        if names is None:
            self.doubts.append("a variant has no __all__")
        api: Api = {}
        for name in names or []:
            api |= self.describe(name, self.find(entries[0], name, frozenset()), entries[:1])
        return api
