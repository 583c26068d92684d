"""Tells whether a package may have modules or names that its files do not show.

Almost every package writes some file and sets some attribute, so neither alone is a sign of that.
"""

import ast
from functools import cache
from pathlib import PurePath

from import_sites import aliases_in
from parsed import UNKNOWN, Module, Package, global_nodes, last_name

NAMESPACE_WRITERS = {"__dict__", "exec", "setattr", "vars"}
MODULE_FINDERS = {"__import__", "getmodule", "import_module", "modules"}
OTHERS_NAMESPACES = {"__globals__", "f_globals", "f_locals", "global_enum"}
FOLDER_WRITERS = {"copytree", "extractall", "symlink_to"}
FILE_WRITERS = {"copyfile", "write", "write_bytes", "write_text"}


def writes_modules(module: Module) -> bool:
    if not module.names & {"__file__", "__path__"}:
        return False
    texts = (module.text(node) for node in module.nodes if isinstance(node, ast.Constant))
    return bool(module.names & FOLDER_WRITERS) or (
        bool(module.names & FILE_WRITERS) and any(x.endswith((".py", ".so")) for x in texts)
    )


def changes_search(module: Module) -> bool:
    """To pass __path__ to a function, such as pkgutil's, only reads it."""
    arguments = {argument for call in module.calls for argument in call.args}
    return "path_hooks" in module.names or any(
        last_name(node) == "__path__" and node not in arguments for node in module.nodes
    )


@cache
def makes_modules(module: Module, package: str) -> bool:
    return (
        any(UNKNOWN in key or key.startswith(f"{package}.") for _, key in aliases_in(module))
        or changes_search(module)
        or writes_modules(module)
    )


@cache
def handled_in(module: Module) -> set[str]:
    """The last names of what it uses as a whole, rather than for one attribute."""
    owners = {
        x.value for x in module.nodes if isinstance(x, ast.Attribute) and x.attr != "__dict__"
    }
    whole = (x for x in module.nodes if isinstance(x, ast.Name | ast.Attribute) and x not in owners)
    return {module.dotted(node).rpartition(".")[2] for node in whole}


def has_itself_filled(module: Module) -> bool:
    """As by tvm_ffi.init_ffi_api(prefix, __name__), which is called only for its effect."""
    values = (x.value for x in global_nodes(module.tree) if isinstance(x, ast.Expr))
    return any(last_name(x) == "__name__" for value in values for x in ast.walk(value))


def may_make_modules(package: Package) -> bool:
    return any(makes_modules(module, package.name) for module in package.modules.values())


def may_give_names(package: Package, path: PurePath) -> bool:
    """Whether other code may put names into the module at `path`, for which it must hold that."""
    modules = package.modules.values()
    writers = [x for x in modules if x.names & NAMESPACE_WRITERS]
    target = package.modules.get(package.find(path) or "")
    return (
        (target is not None and has_itself_filled(target))
        or any(x.names & OTHERS_NAMESPACES for x in modules)
        or any(x.names & MODULE_FINDERS for x in writers)
        or (bool(writers) and any((path.name or package.name) in handled_in(x) for x in modules))
    )
