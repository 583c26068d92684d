"""Finds a module's imports, and what decides whether they can succeed."""

import ast
import builtins
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache

from parsed import UNKNOWN, Module, global_nodes, is_never_true, last_name

CATCH_ALL = {"BaseException", "Exception", "ImportError"}
# With any of these, a module may have names that its text does not show.
REFLECTION = {"__dict__", "__getattr__", "__class__", "exec", "globals", "vars"}


@dataclass(frozen=True)
class Guards:
    certain: bool = True  # It runs whenever its module is imported.
    caught: frozenset[str] = frozenset()  # The errors that the module survives.
    reraised: bool = False
    opens_try: bool = False  # It is as sure to run, but the package may survive its failure.


@dataclass(frozen=True)
class Import:
    """One module, and the names that are taken from it."""

    level: int
    module: str
    names: tuple[str, ...]
    line: int
    guards: Guards
    written: str = ""  # The absolute name, if it is given here as a relative one.

    def may_fail(self, error: str) -> bool:
        """Whether the package goes on after this error."""
        return bool(self.guards.caught & {error, *CATCH_ALL})


def is_never_false(test: ast.expr) -> bool:
    negated = isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not)
    return negated and is_never_true(getattr(test, "operand", test))


def guards_of_body(node: ast.AST, outer: Guards) -> Guards:
    caught, reraised = set(outer.caught), outer.reraised
    is_plain = True  # Any name but a built-in one may stand for a tuple with ImportError in it.
    is_settled = False  # Only the first handler that fits is run.
    for handler in getattr(node, "handlers", []):
        found = map(last_name, ast.walk(handler.type)) if handler.type else ["Exception"]
        names = {name for name in found if name}
        is_plain &= names <= vars(builtins).keys()
        if isinstance(handler.body[-1], ast.Raise):
            reraised = True
        elif not is_settled:
            caught |= names
        is_settled |= bool(names & CATCH_ALL)
    for item in getattr(node, "items", []):
        if last_name(getattr(item.context_expr, "func", None)) == "suppress":
            caught |= {last_name(error) or "" for error in item.context_expr.args}
    is_try = isinstance(node, ast.Try)
    swallows = not all(isinstance(x.body[-1], ast.Raise) for x in getattr(node, "handlers", []))
    certain = outer.certain and (isinstance(node, ast.ClassDef) or (is_try and not swallows))
    return Guards(certain, frozenset(caught), reraised, outer.certain and is_try and is_plain)


def statements(block: list[ast.stmt], guards: Guards) -> Iterator[tuple[ast.stmt, Guards]]:
    """Those that may run, in the order of the text."""
    for node in block:
        yield node, guards
        guards = replace(guards, opens_try=False)
        test = node.test if isinstance(node, ast.If) else None
        if not (test and is_never_true(test)):
            yield from statements(getattr(node, "body", []), guards_of_body(node, guards))
        others = [*getattr(node, "handlers", []), *getattr(node, "cases", [])]
        others += [] if test and is_never_false(test) else getattr(node, "orelse", [])
        others += getattr(node, "finalbody", [])
        yield from statements(others, replace(guards, certain=False))


def called_import(module: Module, node: ast.stmt, guards: Guards) -> Iterator[Import]:
    call = getattr(node, "value", None)
    if not isinstance(call, ast.Call) or module.dotted(call.func) != "importlib.import_module":
        return
    name = module.text(call.args[0]) if call.args else UNKNOWN
    anchors = [last_name(x) for x in (*call.args[1:], *(word.value for word in call.keywords))]
    own_package = ["__package__", "__name__" if module.file.endswith("__init__.py") else ""]
    if UNKNOWN not in name and name.startswith(".") and any(x in own_package for x in anchors):
        level = len(name) - len(name.lstrip("."))
        yield Import(level, name[level:], (), node.lineno, guards)


def as_relative(module: Module, entry: Import) -> Import:
    root, _, rest = entry.module.partition(".")
    if entry.level or root != module.root:
        return entry
    return replace(entry, level=module.file.count("/") + 1, module=rest, written=entry.module)


@cache
def imports_in(module: Module) -> list[Import]:
    found = []
    for node, guards in statements(module.tree.body, Guards()):
        if isinstance(node, ast.Import):
            found += [Import(0, alias.name, (), node.lineno, guards) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            names = tuple(alias.name for alias in node.names)
            found.append(Import(node.level, node.module or "", names, node.lineno, guards))
        else:
            found += called_import(module, node, guards)
    return [as_relative(module, entry) for entry in found]


def keys_written(module: Module, node: ast.AST) -> list[str]:
    """What this expression or statement may put into sys.modules."""
    table: ast.AST = node
    keys: list[ast.expr | None] = [None]
    if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store):
        table, keys = node.value, [node.slice]
    elif isinstance(node, ast.AugAssign):
        table, keys = node.target, getattr(node.value, "keys", keys)
    elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        table, first = node.func.value, next(iter(node.args), None)
        if module.dotted(table) == "sys.meta_path":
            return [UNKNOWN]
        if node.func.attr in {"setitem", "__setitem__"} and first and len(node.args) == 3:
            table, keys = first, [node.args[1]]
        elif node.func.attr in {"setdefault", "__setitem__"}:
            keys = [first]
        elif node.func.attr == "update":
            keys = getattr(first, "keys", keys)
        else:
            return []
    else:
        return []
    return [module.text(key) for key in keys] if module.dotted(table) == "sys.modules" else []


@cache
def aliases_in(module: Module) -> list[tuple[int, str]]:
    """The line and the name of each module that it registers by hand."""
    return [
        (getattr(node, "lineno", 0), key)
        for node in module.nodes
        for key in keys_written(module, node)
    ]


def deleted_names(module: Module, bound: list[tuple[int, str]]) -> set[str]:
    """Those that are gone before any other module of the package can ask for them."""
    if any(entry.level for entry in imports_in(module)):
        return set()
    deletions = [x for x in module.tree.body if isinstance(x, ast.Delete)]
    gone = {x.id: x.lineno for node in deletions for x in node.targets if isinstance(x, ast.Name)}
    alive = {name for line, name in bound if name in gone and not 0 < line < gone[name]}
    return (gone.keys() & {name for _, name in bound}) - alive


def exported_names(module: Module) -> list[str]:
    """What `import *` is certain to ask of it."""
    if sum(last_name(node) == "__all__" for node in module.nodes) > 1:
        return []
    listed = getattr(module.constants.get("__all__"), "elts", [])
    is_certain = any(
        last_name(x) == "__all__" for node in module.tree.body for x in getattr(node, "targets", [])
    )
    return [x for x in map(module.text, listed) if UNKNOWN not in x] if is_certain else []


@cache
def global_names(module: Module) -> dict[str, int] | None:
    """The first line that may bind each name. Nothing if the text does not show them all.

    Those that a relative `import *` brings are left to the caller.
    """
    bound = [(0, x) for node in module.nodes if isinstance(node, ast.Global) for x in node.names]
    is_package = module.file.endswith("__init__.py")
    nodes = list(global_nodes(module.tree))
    for node in nodes:
        # In a package, `from . import name` finds the name rather than making it.
        finds_own = isinstance(node, ast.ImportFrom) and (node.level, node.module) == (1, None)
        line = getattr(node, "lineno", 0)
        if isinstance(node, ast.Import | ast.ImportFrom):
            own = [x for x in node.names if x.asname or not (is_package and finds_own)]
            own = [x for x in own if x.name != "*" or not getattr(node, "level", 0)]
            bound += [(line, x.asname or x.name.partition(".")[0]) for x in own]
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            bound.append((line, node.id))
        elif not isinstance(node, ast.alias):
            bound += [
                (line, x) for x in map(vars(node).get, ("name", "rest")) if isinstance(x, str)
            ]
    names = {name: line for line, name in sorted(bound, reverse=True)}
    for name in deleted_names(module, bound):
        del names[name]
    used = {x.id for x in module.nodes if isinstance(x, ast.Name)}
    used |= {"globals" for x in nodes if last_name(x) == "locals"}
    reaches_itself = "modules" in module.names and "__name__" in used
    is_open = "*" in names or REFLECTION & {*names, *used} or reaches_itself
    return None if is_open else names
