"""Imports what the program has built, beside the earlier builds that this process holds."""

import ctypes
import importlib
import importlib.abc
import importlib.machinery
import importlib.util
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from ._errors import BuildError

Built = dict[str, Any]


@dataclass
class _Library:
    path: Path
    namespaces: set[str]
    module: ModuleType | None = None

    def is_loaded(self) -> bool:
        try:
            ctypes.CDLL(str(self.path), os.RTLD_NOLOAD)
        except OSError:
            return False
        return True


def _load_module(name: str, path: Path, **options: Any) -> ModuleType:
    spec = importlib.util.spec_from_file_location(name, path, **options)
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        _forget([name])
        raise
    return module


def _forget(packages: Sequence[str]) -> None:
    for name in [name for name in sys.modules if name.partition(".")[0] in packages]:
        del sys.modules[name]


class Importer(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """A library is never unloaded, so there is one of these for the process."""

    def __init__(self) -> None:
        self._libraries: dict[str, _Library] = {}  # By digest.
        self._folders: dict[str, str] = {}  # Of the extensions' top-level names.
        self._digests: dict[str, str] = {}  # Of their compiled modules.
        self._builds: dict[str, str] = {}  # The digest of the build behind each name.
        self._prebuilt: dict[str, str] = {}  # The digest of each such library, by its name.
        self._from_client: dict[str, ModuleType] = {}  # By ops id.

    def admit(self, built: Built) -> None:
        """Refuses what would end the process, or would run earlier code in silence."""
        for name, digest in built["prebuilt"].items():
            if self._prebuilt.setdefault(name, digest) != digest:
                raise BuildError(
                    f"this process already has another {name}, and the loader would use that one\n"
                    "hint: restart Python, or link its static archive"
                )
        for one in built["libraries"]:
            if one["digest"] not in self._libraries:
                for namespace in one["namespaces"]:
                    self._require_free(namespace, Path(built["folder"], one["file"]))
        for one in built["libraries"]:
            path = Path(built["folder"], one["file"])
            names = {namespace["name"] for namespace in one["namespaces"]}
            known = self._libraries.setdefault(one["digest"], _Library(path, names))
            if known.path != path and known.path.exists():
                # The loader knows a file by its inode, and so will not start this one again.
                path.unlink()
                path.symlink_to(known.path)
            elif not known.is_loaded():
                known.path = path

    def _require_free(self, namespace: dict[str, Any], library: Path) -> None:
        name = namespace["name"]
        defined = importlib.import_module("torch")._C._dispatch_get_all_op_names()
        operators = [one.partition("::")[2] for one in defined if one.startswith(f"{name}::")]
        if namespace["is_fragment"]:
            # Fragments may share a namespace. The library holds the name of each of its operators.
            code = library.read_bytes()
            is_taken = any(f"{one}{end}".encode() in code for one in operators for end in "(\0")
        else:
            is_taken = bool(operators) or any(
                name in one.namespaces and one.is_loaded() for one in self._libraries.values()
            )
        if is_taken:
            raise BuildError(
                f"the new build cannot be loaded: this process already has the TORCH_LIBRARY "
                f"'{name}', and Torch cannot load one twice\n"
                "hint: restart Python, or rename that namespace. Functions bound with pybind11 can "
                "be loaded again, and so can TORCH_LIBRARY_EXPAND(TORCH_EXTENSION_NAME, ...) in a "
                "[torch] project"
            )

    def library_path(self, built: Built) -> Path:
        return self._libraries[built["libraries"][0]["digest"]].path

    def compiled_module(self, digest: str, name: str) -> ModuleType:
        library = self._libraries[digest]
        if library.module is None:
            # pybind11 answers a name that it has seen with the earlier module.
            spec = importlib.util.spec_from_file_location(f"_{digest[:16]}.{name}", library.path)
            assert spec is not None and spec.loader is not None
            module = importlib.util.module_from_spec(spec)
            module.__name__ = name
            spec.loader.exec_module(module)
            library.module = module
        return library.module

    def kernel(self, built: Built) -> ModuleType:
        """Under its ops id, as the kernels client has it."""
        folder = Path(built["folder"])
        if self._builds.setdefault(built["id"], built["digest"]) != built["digest"]:
            raise BuildError(
                f"this process already has another build with the ops id {built['id']}\n"
                "hint: leave out --unique-id, or change it"
            )
        if built["needs_client"]:
            if built["id"] not in self._from_client:
                client = importlib.import_module("kernels")
                module = client.get_local_kernel(folder, backend=built["backend"])
                self._from_client[built["id"]] = module
            return self._from_client[built["id"]]
        return sys.modules.get(built["id"]) or _load_module(
            built["id"], folder / "__init__.py", submodule_search_locations=[str(folder)]
        )

    def extension(self, built: Built) -> ModuleType:
        """Under its own names, in place of whatever had them."""
        names = built["top_level"]["names"]
        if any(self._builds.get(name) != built["digest"] for name in names):
            _forget(names)
            self._builds |= dict.fromkeys(names, built["digest"])
            self._folders |= dict.fromkeys(names, built["folder"])
            for name in [name for name in self._digests if name.partition(".")[0] in names]:
                del self._digests[name]
            self._digests |= {one["module"]: one["digest"] for one in built["libraries"]}
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)
        return importlib.import_module(built["top_level"]["main"])

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name in self._digests:
            file = self._libraries[self._digests[name]].path
            return importlib.util.spec_from_file_location(name, file, loader=self)
        if name in self._folders:
            return importlib.machinery.PathFinder.find_spec(name, [self._folders[name]])
        return None

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> ModuleType:
        return self.compiled_module(self._digests[spec.name], spec.name)

    def exec_module(self, module: ModuleType) -> None:
        """create_module has run it."""
