"""Runs as Python starts, and has the packages beside it hide all others of the same names."""

import sys
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path


class VariantFirst:
    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return None if "." in name else PathFinder.find_spec(name, [str(Path(__file__).parent)])


sys.meta_path.insert(0, VariantFirst())
