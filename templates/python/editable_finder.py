"""Added by kbuild: keeps a project's sources from hiding its editable install.

The working folder comes first in sys.path, and the sources there lack the built files.
"""

# This runs as each Python starts, and pathlib is slow to import.
# ruff: noqa: PTH118, PTH120
from __future__ import annotations

import json  # noqa: F401
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any


def _is_below(file: str, folder: str) -> bool:
    return os.path.join(os.path.realpath(os.path.dirname(file)), "").startswith(folder + "/")


class InstallBeforeSources:
    def __init__(self, facts: dict[str, Any]) -> None:
        self._project, self._tree = facts["project"], facts["tree"]
        self._roots = {root.replace("/", ".") for root in facts["roots"]}

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: object = None
    ) -> ModuleSpec | None:
        found = PathFinder.find_spec(name, path) if name in self._roots else None
        if found is None or found.origin is None:
            return None
        # A namesake outside the project, or a variant in build/, is on the path by intent.
        if _is_below(found.origin, f"{self._project}/build"):
            return None
        if not _is_below(found.origin, self._project):
            return None
        return PathFinder.find_spec(name, [os.path.join(self._tree, *name.split(".")[:-1])])


def install(facts: dict[str, Any]) -> None:
    finders: list[Any] = sys.meta_path
    place = finders.index(PathFinder) if PathFinder in finders else 0
    finders.insert(place, InstallBeforeSources(facts))
