"""Checks that each import would succeed under the client, which gives the package its own name."""

import ast
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import PurePath

from import_sites import Import, aliases_in, exported_names, global_names, imports_in
from parsed import UNKNOWN, Finding, Module, Package
from reflection import may_give_names, may_make_modules

# Torch brings Triton, and the client is what loads the package.
ALWAYS_THERE = {"kernels", "torch", "triton", "typing_extensions", *sys.stdlib_module_names}
MODULES_OF = {"nvidia-cutlass-dsl": ["cutlass", "cuda"], "tvm-ffi": ["tvm_ffi"]}
SET_BY_PYTHON = {"__annotations__", "__builtins__", "__cached__", "__file__", "__path__"}
SET_BY_PYTHON |= vars(type(sys)("module")).keys()


def paths_to(file: str, entry: Import) -> list[PurePath]:
    """The modules that a relative import passes through, ending in the one that it names."""
    folders = PurePath(file).parents
    paths = [folders[entry.level - 1]] if 0 < entry.level <= len(folders) else []
    for part in entry.module.split(".") if paths and entry.module else []:
        paths.append(paths[-1] / part)
    return paths


class ImportOrder:
    """Follows the imports that are certain to run when the client loads the package."""

    def __init__(self, package: Package) -> None:
        self.package = package
        self.loaded: set[str] = set()
        self.running: dict[str, int] = {}  # The line that each unfinished module has reached.
        self.before_alias: set[tuple[str, Import]] = set()
        self.too_early: dict[tuple[str, Import], str] = {}
        self.is_sure: set[tuple[str, Import]] = set()
        self.run("__init__.py")

    def may_alias(self, file: str, before: float) -> bool:
        names = (self.package.name, UNKNOWN)
        aliases = aliases_in(self.package.modules[file])
        return any(line <= before and key.startswith(names) for line, key in aliases)

    def may_have_branched(self) -> bool:
        """Whether an import in a branch or a function may have changed the order so far."""
        return any(
            entry.level and not entry.guards.certain
            for file in self.loaded
            for entry in imports_in(self.package.modules[file])
            if entry.line < self.running.get(file, sys.maxsize)
        )

    def run(self, file: str | None) -> None:
        if file is None or file in self.loaded or file not in self.package.modules:
            return
        self.loaded.add(file)
        for entry in imports_in(self.package.modules[file]):
            if entry.guards.certain:
                self.running[file] = entry.line
                self.follow(file, entry)
        self.running.pop(file, None)

    def follow(self, file: str, entry: Import) -> None:
        if entry.module.partition(".")[0] == self.package.name and not any(
            self.may_alias(other, self.running.get(other, sys.maxsize)) for other in self.loaded
        ):
            self.before_alias.add((file, entry))
        paths = paths_to(file, entry)
        for path in paths:
            self.run(self.package.find(path))
        for name in entry.names if paths else ():
            source = self.package.find(paths[-1]) or ""
            if submodule := self.package.find(paths[-1] / name):
                self.run(submodule)
            elif source in self.running:
                names = global_names(self.package.modules[source]) or {}
                if names.get(name, 0) >= self.running[source]:
                    self.too_early[file, entry] = name
                    if not self.may_have_branched():
                        self.is_sure.add((file, entry))


class ImportChecker:
    def __init__(self, package: Package, depends: list[str], left_out: list[str]) -> None:
        self.package = package
        self.left_out = Package(package.name, set(left_out), {}, package.is_built)
        self.order = ImportOrder(package)
        modules = package.modules.values()
        aliases = {key for module in modules for _, key in aliases_in(module)}
        self.known = ALWAYS_THERE.union(*(MODULES_OF.get(entry, [entry]) for entry in depends))
        self.known |= {key.partition(".")[0] for key in aliases} - {package.name}
        # A module that only a branch imports may make the alias at any time.
        unordered = package.modules.keys() - self.order.loaded
        self.has_unordered_alias = any(self.order.may_alias(x, sys.maxsize) for x in unordered)
        nodes = [node for module in modules for node in module.nodes]
        stored = [x for x in nodes if isinstance(getattr(x, "ctx", None), ast.Store)]
        self.assigned = {node.attr for node in stored if isinstance(node, ast.Attribute)}

    def findings(self) -> Iterator[Finding]:
        for file in sorted(self.package.modules, key=lambda x: x not in self.order.loaded):
            for entry in imports_in(self.package.modules[file]):
                check = self.check_relative if entry.level else self.check_absolute
                yield from check(file, entry)

    def check_absolute(self, file: str, entry: Import) -> Iterator[Finding]:
        root = entry.module.partition(".")[0]
        if root in self.known or entry.may_fail("ModuleNotFoundError"):
            return
        if root == self.package.name:
            message = f"imports its own package by the name '{root}'"
            fatal = (file, entry) in self.order.before_alias and not self.has_unordered_alias
            yield Finding("absolute-self-import", message, file, entry.line, fatal)
        elif not entry.guards.reraised:
            self.known.add(root)
            message = f"imports '{root}', which python-depends does not provide"
            if any(self.package.find(x / root) for x in (PurePath(file).parent, PurePath())):
                message += "; only a relative import finds the package's own module of that name"
            yield Finding("undeclared-import", message, file, entry.line)

    def check_relative(self, file: str, entry: Import) -> Iterator[Finding]:
        runs = (entry.guards.certain or entry.guards.opens_try) and file in self.order.loaded
        paths = paths_to(file, entry)
        written = entry.written or "." * entry.level + entry.module
        if not paths:
            if not entry.may_fail("ImportError"):
                message = f"imports '{written}', which is above the top of the package"
                yield Finding("relative-import", message, file, entry.line, runs)
        elif not self.is_importable(paths):
            if not entry.may_fail("ModuleNotFoundError"):
                message = f"imports '{written}', but the package ships no such module"
                fatal = runs and not may_make_modules(self.package)
                yield self.missing(file, entry, paths[-1], message, fatal)
        elif not entry.may_fail("ImportError"):
            source = self.package.modules.get(self.package.find(paths[-1]) or "")
            names = exported_names(source) if source and entry.names == ("*",) else entry.names
            for name in [x for x in names if self.lacks(paths[-1], x)]:
                message = f"imports '{name}' from '{written}', which has no such name or module"
                # A plain module cannot get the name as a submodule.
                is_plain = self.package.find(paths[-1]) == f"{paths[-1]}.py"
                may_be_made = not is_plain and may_make_modules(self.package)
                fatal = runs and not (may_be_made or may_give_names(self.package, paths[-1]))
                yield self.missing(file, entry, paths[-1] / name, message, fatal)
            if early := self.order.too_early.get((file, entry)):
                message = f"imports '{early}' from '{written}' before that module has defined it"
                may_be_set = may_give_names(self.package, paths[-1]) or early in self.assigned
                fatal = (file, entry) in self.order.is_sure and not may_be_set
                yield Finding("circular-import", message, file, entry.line, fatal)

    def missing(self, file: str, entry: Import, path: PurePath, text: str, fatal: bool) -> Finding:
        """A module that only the author has is an error even in a function: their tests pass."""
        if found := self.left_out.find(path):
            text, fatal = f"{text}: git does not track {found}", True
        return Finding("relative-import", text, file, entry.line, fatal)

    def is_library(self, path: PurePath) -> bool:
        """Its name is not known before the build."""
        return not self.package.is_built and str(path).startswith(f"_{self.package.name}_")

    def is_importable(self, paths: list[PurePath]) -> bool:
        found = [self.package.find(path) for path in paths]
        # A library may make submodules of its own, as pybind11's def_submodule does.
        if any(file and file.endswith(".so") for file in found):
            return True
        # A plain module has no submodules, though a folder of its name lies beside it.
        is_plain = [file == f"{path}.py" for file, path in zip(found, paths, strict=True)]
        return (all(found) and not any(is_plain[:-1])) or self.is_library(paths[-1])

    def lacks(self, path: PurePath, name: str, asked: tuple[str, ...] = ()) -> bool:
        source = self.package.find(path)
        if name == "*" or name in SET_BY_PYTHON or name in self.assigned:
            return False
        if source != f"{path}.py" and (
            self.package.find(path / name) or self.is_library(path / name)
        ):
            return False
        if source in self.package.modules:
            names = global_names(self.package.modules[source])
            if names is None or name in names:
                return False
            stars = [x for x in imports_in(self.package.modules[source]) if x.names == ("*",)]
            return source in asked or all(
                paths and self.lacks(paths[-1], name, (*asked, source))
                for paths in (paths_to(source, entry) for entry in stars)
            )
        return source in self.package.folders


def check_imports(package: Package, depends: list[str], left_out: list[str]) -> Iterator[Finding]:
    return ImportChecker(package, depends, left_out).findings()


def check_installed_imports(tree: Package) -> Iterator[Finding]:
    """For the packages of a wheel. What they take from other distributions is not known."""
    for name in sorted(
        x for x in tree.folders if "/" not in x and f"{x}/__init__.py" in tree.files
    ):
        files = {x.removeprefix(f"{name}/"): x for x in tree.files if x.startswith(f"{name}/")}
        modules = {
            file: Module(file, tree.modules[place].tree, root=name)
            for file, place in files.items()
            if place in tree.modules
        }
        for finding in check_imports(Package(name, set(files), modules, tree.is_built), [], []):
            if finding.check == "relative-import":
                yield replace(finding, file=files[finding.file])
