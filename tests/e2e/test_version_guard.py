"""Which changes to the public API call for a new version."""

import json
import sys

import pytest
from harness import ROOT, Project, run
from releases import PYTHON_VARIANTS

INIT = """
from . import layers
from .impl import *
from .impl import inner as renamed
from . import impl as _impl
alias = _impl.aliased
__all__ = ["layers", "starred"]
__all__ += ["renamed", "alias"]
"""
IMPL = """
def starred(a, b=1, *, c=None): ...
def inner(a, /, b): ...
def aliased(*args): ...
def private(a): ...
"""
LAYERS = """
class Norm:
    def forward(self, x): ...
    def _helper(self): ...
"""


@pytest.mark.parametrize(
    ("old", "new", "incompatible", "added"),
    [
        ("def private(a)", "def private()", [], []),
        ("def _helper(self)", "def _other(self)", [], []),
        ("inner(a, /", "inner(z: int, /", [], []),
        (', "alias"]', "]", ["alias is gone"], []),
        ('"starred"]', '"starred", "private"]', [], ["private is new"]),
        ("class Norm", "class Mean", ["layers.Norm is gone"], ["layers.Mean is new"]),
        ("self, x", "self, x, y", ["layers.Norm.forward requires the new parameter y"], []),
        ("c=None", "c=None, d=0", [], ["starred has the new parameter d"]),
        (", *, c=None", "", ["the parameter c of starred is gone"], []),
        ("*, c=None", "c=None", [], ["the parameter c of starred can be passed in a new way"]),
        ("b=1, *", "*, b=1", ["the parameter b of starred has moved"], []),
        ("b=1", "b=2", ["the parameter b of starred defaults to 2, where it was 1"], []),
        ("b=1", "b", ["the parameter b of starred has no default, where it was 1"], []),
        ("/, b)", "/, b=0)", [], ["the parameter b of renamed has become optional"]),
        ("(*args)", "(n=0, *args)", ["the new parameter n of alias takes from its *args"], []),
        ("def aliased(*args)", "class aliased", ["alias was a function and is a class"], []),
    ],
)
def test_a_change_is_classified(tmp_path, old, new, incompatible, added):
    files = {"__init__.py": INIT, "impl.py": IMPL, "layers/__init__.py": LAYERS}
    changed = {path: text.replace(old, new) for path, text in files.items()}
    assert changed != files
    Project(tmp_path / "old", {}).write(files)
    Project(tmp_path / "new", {}).write(changed | {"../pairs": '{"v": ["old", "new"]}'})
    script = ROOT / "templates/python/compare_api.py"
    run(sys.executable, "-B", script, tmp_path, "pairs", "result", cwd=tmp_path)
    result = json.loads((tmp_path / "result").read_text())["v"]
    assert result == {"incompatible": incompatible, "added": added, "doubts": []}


def test_a_package_is_held_to_the_previous_one(python_kernel):
    def package(*flags, **options):
        python_kernel.kbuild("build", "--backend=cpu", "--out=../tree")
        return python_kernel.kbuild("package", "../tree", "--json", *flags, **options)

    python_kernel.kbuild("build")
    python_kernel.kbuild("package", "--out=../first")
    previous = ["--previous=../first/demo/v1", "--out=../next", "--overwrite"]
    python_kernel.edit("torch-ext/demo/__init__.py", "factor=2", "factor=2, bias=0")
    assert ", ".join(PYTHON_VARIANTS[1:]) in package(*previous, status=1).stderr

    python_kernel.edit("torch-ext/demo/__init__.py", "(x, ", "(")
    assert "x of scale is gone" in package("--out=../first", "--overwrite", status=1).stderr
    result = json.loads(package(*previous, "--allow-api-change").stdout)
    assert result["api"]["needs_new_version"]

    python_kernel.edit("build.toml", "version = 1", "version = 2")
    assert not json.loads(package(*previous).stdout)["api"]["needs_new_version"]
    python_kernel.edit("torch-ext/demo/__init__.py", '["scale"]', "list(globals())")
    assert "__all__ is computed" in package("--out=../next", "--overwrite").stderr
