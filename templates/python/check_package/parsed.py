"""A package's modules, and what their syntax trees tell without running them."""

import ast
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePath

# In the text of an expression: a part that only running it would tell, and this build's namespace.
UNKNOWN = "\0"
OWN_PREFIX = "\1::"
PREFIXER = "add_op_namespace_prefix"
SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)


@dataclass
class Finding:
    check: str
    message: str
    file: str
    line: int = 0
    fatal: bool = False
    operator: str = ""  # The finding holds only if the compiled code does not spell this name.


def last_name(node: ast.AST | None) -> str | None:
    return node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", None)


def is_never_true(test: ast.expr) -> bool:
    if isinstance(test, ast.BoolOp):
        return (any if isinstance(test.op, ast.And) else all)(map(is_never_true, test.values))
    if isinstance(test, ast.Compare) and isinstance(test.ops[0], ast.Eq):
        return "'__main__'" in ast.unparse(test)
    return last_name(test) == "TYPE_CHECKING" or (isinstance(test, ast.Constant) and not test.value)


def global_nodes(parent: ast.AST) -> Iterator[ast.AST]:
    """All that may act on the module's own names when it is imported."""
    pending = [parent]
    while pending:
        node = pending.pop()
        yield node
        body = getattr(node, "body", [])
        is_hidden = isinstance(node, SCOPES) or (
            isinstance(node, ast.If) and is_never_true(node.test)
        )
        hidden = set(body if isinstance(body, list) else [body]) if is_hidden else set()
        if isinstance(node, ast.AnnAssign) and not node.value:
            hidden = {node.target}
        pending += [x for x in ast.iter_child_nodes(node) if x not in hidden]


class Module:
    def __init__(self, file: str, tree: ast.Module, root: str | None = None) -> None:
        self.file = file
        self.root = root  # The name by which an absolute import finds its package, if any does.
        self.tree = tree
        self.nodes = list(ast.walk(tree))
        self.calls = [node for node in self.nodes if isinstance(node, ast.Call)]

    @cached_property
    def names(self) -> set[str | None]:
        """Those of all the variables and attributes that it mentions."""
        return set(map(last_name, self.nodes))

    @cached_property
    def imported(self) -> dict[str, str]:
        """The dotted name that each imported name stands for."""
        names: dict[str, str] = {}
        for node in self.nodes:
            if isinstance(node, ast.Import):
                names |= {alias.asname: alias.name for alias in node.names if alias.asname}
            elif isinstance(node, ast.ImportFrom):
                source = "." * node.level + (node.module or "")
                names |= {x.asname or x.name: f"{source}.{x.name}" for x in node.names}
        return names

    @cached_property
    def constants(self) -> dict[str, ast.expr]:
        """The values of the names that are bound just once."""
        bindings: dict[str, int] = defaultdict(int)
        values: dict[str, ast.expr] = {}
        for node in self.nodes:
            if isinstance(node, ast.arg):
                bindings[node.arg] += 1
            elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                bindings[node.id] += 1
            elif isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
                targets = node.targets if isinstance(node, ast.Assign) else [node.target]
                values |= {x.id: node.value for x in targets if isinstance(x, ast.Name)}
        return {
            name: value
            for name, value in values.items()
            if bindings[name] == 1 and name not in self.imported
        }

    def dotted(self, node: ast.AST, depth: int = 0) -> str:
        """Its full name, such as sys.modules, however it was imported or renamed."""
        if isinstance(node, ast.Attribute):
            return f"{self.dotted(node.value, depth)}.{node.attr}"
        if isinstance(node, ast.Call) and last_name(node.func) in {"__import__", "import_module"}:
            return self.text(node.args[0], depth + 1) if node.args else UNKNOWN
        if not isinstance(node, ast.Name):
            return UNKNOWN
        if node.id in self.constants and depth < 8:
            return self.dotted(self.constants[node.id], depth + 1)
        return self.imported.get(node.id, node.id)

    def callee(self, call: ast.Call, depth: int = 0) -> str:
        return self.dotted(call.func, depth).rpartition(".")[2]

    def text(self, node: ast.AST | None, depth: int = 0) -> str:
        """A string expression's value, as far as it is plain."""
        parts: list[ast.expr] = []
        prefix = ""
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            return node.value
        if isinstance(node, ast.JoinedStr):
            parts = node.values
        elif isinstance(node, ast.FormattedValue):
            parts = [node.value]
        elif isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
            parts = [node.left, node.right]
        elif isinstance(node, ast.Name) and node.id in self.constants:
            parts = [self.constants[node.id]]
        elif isinstance(node, ast.Call) and self.callee(node, depth).endswith(PREFIXER):
            parts, prefix = node.args[:1], OWN_PREFIX
        if not parts or depth > 8:
            return UNKNOWN
        return prefix + "".join(self.text(part, depth + 1) for part in parts)


@dataclass
class Package:
    name: str
    files: set[str]
    modules: dict[str, Module]  # Those that could be parsed.
    is_built: bool

    @cached_property
    def extensions(self) -> dict[str, str]:
        """The libraries that Python can import, by their modules' paths."""
        paths = [PurePath(file) for file in sorted(self.files) if file.endswith(".so")]
        return {str(x.parent / x.name.partition(".")[0]): str(x) for x in paths}

    @cached_property
    def folders(self) -> set[str]:
        return {str(folder) for file in self.files for folder in PurePath(file).parents}

    def find(self, path: PurePath) -> str | None:
        """What Python takes for the module at `path`: a file, or a folder without __init__.py."""
        library = self.extensions.get(str(path))
        for file in (str(path / "__init__.py"), library, f"{path}.py", f"{path}.pyc"):
            if file in self.files:
                return file
        return str(path) if str(path) in self.folders else None
