"""Checks what the package asks of Torch's operator registry."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass

from import_checks import ImportOrder
from import_sites import Guards, statements
from parsed import OWN_PREFIX, UNKNOWN, Finding, Module, Package, last_name

DEFINERS = {"custom_op", "define", "triton_op"}
# A fixed name is an error only in these, as a decorator at the top of a module.
STRICT = {"custom_op", "register_fake", "register_kernel", "register_torch_dispatch"}
STRICT |= {"register_vmap", "triton_op"}
REGISTRARS = STRICT | DEFINERS | {"impl", "impl_abstract", "register_autocast", "register_autograd"}
# The others may come before the operator that they name.
NEED_DEFINITION = {"impl_abstract", "register_autograd", "register_fake"}


@dataclass
class Registration:
    module: Module
    function: str
    name: str
    line: int
    is_torchs: bool  # A function of torch.library, and no method or wrapper of the same name.
    is_strict: bool
    is_certain: bool  # It runs whenever its module is imported.
    call: ast.Call

    def finding(self, check: str, message: str, fatal: bool = False, operator: str = "") -> Finding:
        return Finding(check, message, self.module.file, self.line, fatal, operator)


def registrations_in(module: Module) -> Iterator[Registration]:
    decorators = [x for node in module.tree.body for x in getattr(node, "decorator_list", [])]
    certain = decorators + [
        getattr(node, "value", None)
        for node, guards in statements(module.tree.body, Guards())
        if guards.certain
    ]
    for call in module.calls:
        function = module.callee(call)
        named = [
            word.value for word in call.keywords if word.arg in {"name", "ns", "op", "qualname"}
        ]
        if function in {*REGISTRARS, "Library"} and (arguments := [*call.args, *named]):
            name = module.text(arguments[0])
            if function == "Library":
                kinds = [*call.args[1:2], *(x.value for x in call.keywords if x.arg == "kind")]
                name = (
                    name if any(module.text(x) in {"DEF", "FRAGMENT"} for x in kinds) else UNKNOWN
                )
            is_torchs = module.dotted(call.func) == f"torch.library.{function}"
            line = arguments[0].lineno
            is_strict = call in decorators and bool(call.args) and last_name(call.func) in STRICT
            is_certain = call in certain
            yield Registration(module, function, name, line, is_torchs, is_strict, is_certain, call)


def check_name(entry: Registration, runs: bool) -> Iterator[Finding]:
    """An operator's own register_kernel and its relatives take no name, so none has '::'."""
    namespace, separator, rest = entry.name.partition("::")
    if entry.function == "Library":
        if entry.is_torchs and UNKNOWN not in namespace:
            message = f"defines operators in the fixed namespace '{namespace}'"
            yield entry.finding("op-namespace", message)
    elif entry.name.startswith(OWN_PREFIX):
        if "::" in rest.partition("(")[0]:
            message = "gives an operator's name a second namespace, which Torch refuses"
            yield entry.finding("op-registration", message, runs and entry.is_torchs)
        elif entry.is_torchs and entry.function in DEFINERS and re.search(r"[-/+@]|^\d", rest):
            message = "gives an operator a name that is no identifier, which Torch refuses"
            yield entry.finding("op-registration", message, runs)
    elif separator and UNKNOWN not in namespace:
        # An implementation for one of Torch's own operators has to name it.
        if entry.function in STRICT | DEFINERS or namespace not in {"aten", "prims"}:
            message = "registers an operator outside this build's namespace"
            yield entry.finding("op-namespace", message, entry.is_strict)
    elif entry.is_torchs and UNKNOWN not in entry.name:
        message = f"the operator '{entry.name}' has no namespace, which Torch refuses"
        yield entry.finding("op-namespace", message, runs)


def check_signature(entry: Registration, runs: bool) -> Iterator[Finding]:
    """Torch infers a schema from the annotations of the function below the decorator."""
    if not entry.is_torchs or entry.function not in {"custom_op", "triton_op"}:
        return
    if any(word.arg in {"schema", None} for word in entry.call.keywords):
        return
    for node in entry.module.nodes:
        if isinstance(node, ast.FunctionDef) and node.decorator_list[-1:] == [entry.call]:
            parameters = [*node.args.posonlyargs, *node.args.args, *node.args.kwonlyargs]
            bare = [f"'{x.arg}'" for x in parameters if not x.annotation]
            if bare := bare + ([] if node.returns else ["its result"]):
                message = f"{node.name} has no type for {', '.join(bare)}, which Torch refuses"
                yield entry.finding("op-registration", message, runs)


def check_definitions(entries: list[Registration]) -> Iterator[Finding]:
    is_held: dict[str, bool] = {}
    for entry in entries:
        is_library = entry.function == "Library" and entry.is_torchs and UNKNOWN not in entry.name
        if is_library and "DEF" in map(entry.module.text, ast.walk(entry.call)):
            if entry.name in is_held:
                message = f"defines the namespace '{entry.name}' again, which Torch refuses"
                yield entry.finding("op-registration", message, is_held[entry.name])
            # Torch forgets a library that nothing holds.
            releases = any(
                isinstance(x, ast.Delete) or last_name(x) == "_destroy" for x in entry.module.nodes
            )
            is_held[entry.name] = entry.call in entry.module.constants.values() and not releases


def python_may_define(package: Package, entries: list[Registration]) -> set[str] | None:
    """Each word that may name an operator of Python's making. Nothing if any word may."""
    uses = {(x.module.file, x.line) for x in entries if x.function not in DEFINERS}
    if any(x.function in DEFINERS and UNKNOWN in x.name for x in entries):
        return None
    words = set()
    for module in package.modules.values():
        for node in module.nodes:
            text = module.text(node) if isinstance(node, ast.Constant | ast.Call) else UNKNOWN
            if (module.file, getattr(node, "lineno", 0)) in uses:
                continue
            if text.startswith(OWN_PREFIX + UNKNOWN):
                return None
            words.update(re.findall(r"\w+", text.partition("(")[0]))
    return words


def check_operators(package: Package) -> Iterator[Finding]:
    loaded = ImportOrder(package).loaded
    entries = [x for module in package.modules.values() for x in registrations_in(module)]
    own = [x for x in entries if x.is_torchs and re.fullmatch(rf"{OWN_PREFIX}[\w.]+", x.name)]
    definable = python_may_define(package, entries) if own else None
    defined = set()
    for entry in entries:
        yield from check_name(entry, entry.is_certain and entry.module.file in loaded)
        yield from check_signature(entry, entry.is_certain and entry.module.file in loaded)
    yield from check_definitions([x for x in entries if x.is_certain and x.module.file in loaded])
    for entry in own:
        name = entry.name.removeprefix(OWN_PREFIX)
        operator = name.partition(".")[0]
        if entry.function == "define" and entry.is_certain and entry.module.file in loaded:
            if name in defined:
                message = f"defines the operator '{name}' again, which Torch refuses"
                yield entry.finding("op-registration", message, fatal=True)
            defined.add(name)
        elif entry.function not in DEFINERS and definable is not None and operator not in definable:
            message = f"{entry.function} names the operator '{name}', which nothing seems to define"
            runs = entry.is_certain and entry.module.file in loaded
            fatal = runs and entry.function in NEED_DEFINITION
            yield entry.finding("op-registration", message, fatal, operator)
