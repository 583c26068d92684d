"""The checks of the Python package, held against what the real client and Torch accept."""

import json
import os
import shutil
import sys
import tarfile
import zipfile

import pytest
from auditing import INIT, LOAD, findings, python_only, summary
from harness import CPU, kernel, run_python, write_program

OPS = "import torch\nfrom ._ops import add_op_namespace_prefix as own\n"
TWICE = """
@torch.library.custom_op(own("twice"), mutates_args=())
def twice(x: torch.Tensor) -> torch.Tensor: return x * 2
"""
UTIL = {"util.py": "VALUE = 1"}
USE_SELF = "\nfrom demo.util import VALUE"
BROKEN_IMPORT, MAY_BREAK = [("relative-import", "error")], [("relative-import", "warning")]
BAD_SYNTAX, ODD_SYNTAX = [("python-syntax", "error")], [("python-syntax", "warning")]
ALIASED = [("absolute-self-import", "warning")]
FIXED = [("op-namespace", "warning")]
CLASH = [("module-clash", "warning")]

# The text of __init__.py, the other files, the findings, and whether the client loads it.
CASES = [
    ("from .nothing import x", {}, BROKEN_IMPORT, False),
    ("from . import nothing", {}, BROKEN_IMPORT, False),
    ("from .util import OTHER", UTIL, BROKEN_IMPORT, False),
    ("from ._ops import nothing", {}, BROKEN_IMPORT, False),
    ("from .. import util", UTIL, BROKEN_IMPORT, False),
    ("from .a import b", {"a/b.py": "from ...util import VALUE", **UTIL}, BROKEN_IMPORT, False),
    ("from .stub import x", {"stub.pyi": "x: int"}, BROKEN_IMPORT, False),
    ("def f():\n  from .nothing import x", {}, MAY_BREAK, True),
    ("try:\n  from . import no\nexcept ModuleNotFoundError:\n  pass", {}, BROKEN_IMPORT, False),
    ("try:\n  from .no import x\nexcept ImportError:\n  raise", {}, BROKEN_IMPORT, False),
    ("import importlib\nimportlib.import_module('.no', __name__)", {}, BROKEN_IMPORT, False),
    (
        "try:\n  import absent\n  from . import no\nexcept ModuleNotFoundError:\n  pass",
        {},
        MAY_BREAK,
        True,
    ),
    ("try:\n  from .nothing import x\nexcept ImportError:\n  x = None", {}, [], True),
    ("try: from . import no\nexcept ImportError: pass\nexcept Exception: raise", {}, [], True),
    ("try: from . import no\nexcept ImportError: raise\nexcept: pass", {}, BROKEN_IMPORT, False),
    ("try:\n  try: from . import no\n  except ImportError: pass\nexcept: raise", {}, [], True),
    ("E = (ImportError,)\ntry: from . import no\nexcept E: pass", {}, MAY_BREAK, True),
    ("from .no import x\ndef f(out): out.write(__file__)", {}, BROKEN_IMPORT, False),
    ("from .util import X\ndef f(self): setattr(self, 'X', 1)", UTIL, BROKEN_IMPORT, False),
    ("from . import util as u\nsetattr(u, 'X', 1)\nfrom .util import X", UTIL, MAY_BREAK, True),
    (
        "from . import util, a\nfrom .util import X",
        {"a.py": "import sys\nsetattr(sys.modules[__package__ + '.util'], 'X', 1)", **UTIL},
        MAY_BREAK,
        True,
    ),
    (
        "from .a import X",
        {"a.py": "import enum\nenum.IntEnum._convert_('X', __name__, lambda x: False)"},
        MAY_BREAK,
        True,
    ),
    ("__path__.append(__path__[0] + '/a')\nfrom .b import *", {"a/b.py": ""}, MAY_BREAK, True),
    (
        "from contextlib import suppress\nwith suppress(ImportError):\n  from . import x",
        {},
        [],
        True,
    ),
    ("import typing\nif typing.TYPE_CHECKING:\n  from .nothing import x", {}, [], True),
    ("from .a.b import VALUE", {"a/b.py": "from ..util import *", **UTIL}, [], True),
    ("from .lazy import x", {"lazy.py": "def __getattr__(name): return []"}, [], True),
    ("X = 1\nfrom . import a", {"a.py": "from . import X"}, [], True),
    (
        "from . import a\nX = 1",
        {"a.py": "from . import X"},
        [("circular-import", "error")],
        False,
    ),
    (
        "if len(__name__):\n  from . import b\nfrom . import a",
        {"a.py": "from . import b\nX = 1", "b.py": "from .a import X"},
        [("circular-import", "warning")],
        True,
    ),
    *(
        ("from .a import X", {"a.py": text, **UTIL}, BROKEN_IMPORT, False)
        for text in (
            "import typing\nif typing.TYPE_CHECKING:\n  X = 1",
            "X: int",
            "X = 1\ndel X",
            "def f(): return locals()",
            "from .util import *",
        )
    ),
    *(
        ("from .a import X", {"a.py": text, "b.py": "X = 1"}, [], True)
        for text in (
            "from .b import *",
            "X = 1\ndel X\nX = 2",
            "locals()['X'] = 1",
            "def f(a=(X := 1)): pass",
            "match {}:\n  case {**X}: pass",
        )
    ),
    ("from .a import *", {"a.py": "__all__ = ['X']"}, BROKEN_IMPORT, False),
    (
        "import pathlib\npathlib.Path(__file__).with_name('a.py').write_text('')\nfrom . import a",
        {},
        MAY_BREAK,
        True,
    ),
    (OPS + TWICE.replace(": torch.Tensor", ""), {}, [("op-registration", "error")], False),
    (OPS + TWICE.replace('"twice"', '"a-b"'), {}, [("op-registration", "error")], False),
    (
        OPS + "a = torch.library.Library('two', 'DEF')\nb = torch.library.Library('two', 'DEF')",
        {},
        [*FIXED, *FIXED, ("op-registration", "error")],
        False,
    ),
    ("return", {}, BAD_SYNTAX, False),
    ("from .a import b", {"a/b.py": "def f()"}, BAD_SYNTAX, False),
    ("def f():\n  from . import a", {"a.py": "def f()"}, BAD_SYNTAX, True),
    ("", {"a.py": "def f()"}, BAD_SYNTAX, True),
    ("", {"templates/a.py": "{% if a %}"}, ODD_SYNTAX, True),
    ("import sys\nif sys.version_info > (4,):\n  from . import a", {"a.py": "?"}, ODD_SYNTAX, True),
    ("import sys\nsys.modules['demo'] = sys.modules[__name__]" + USE_SELF, UTIL, ALIASED, True),
    ("from sys import modules as m\nm.update(demo=m[__name__])" + USE_SELF, UTIL, ALIASED, True),
    (
        "from . import alias" + USE_SELF,
        {
            "alias.py": "import sys as s\nN = 'demo'\ns.modules |= {N: s.modules[__package__]}",
            **UTIL,
        },
        ALIASED,
        True,
    ),
    (
        "import sys" + USE_SELF + "\nsys.modules['demo'] = sys.modules[__name__]",
        UTIL,
        [("absolute-self-import", "error")],
        False,
    ),
    (
        "import sys\nsys.modules['other'] = sys" + USE_SELF,
        UTIL,
        [("absolute-self-import", "error")],
        False,
    ),
    (OPS + TWICE + "@twice.register_kernel('cpu')\ndef _(x): return x + x", {}, [], True),
    (OPS + TWICE + "@twice.register_vmap()\ndef _(i, d, x): return x, 0", {}, [], True),
    (OPS + TWICE + "N = own('twice')\n@torch.library.register_fake(N)\ndef _(x): 0", {}, [], True),
    (OPS + TWICE + "@torch.library.register_fake(twice)\ndef _(x): 0", {}, [], True),
    (
        OPS + TWICE + "@torch.library.register_fake(own('thrice'))\ndef _(x): 0",
        {},
        [("op-registration", "error")],
        False,
    ),
    (
        OPS + "torch.library.define(own('f'), '() -> ()')\n" * 2,
        {},
        [("op-registration", "error")],
        False,
    ),
    (
        OPS + "torch.library.define(own('a::f'), '() -> ()')",
        {},
        [("op-registration", "error")],
        False,
    ),
    (OPS + "torch.library.define('f', '() -> ()')", {}, [("op-namespace", "error")], False),
    (OPS + "lib = torch.library.Library('mine', 'DEF')", {}, FIXED, True),
    (
        OPS + "N = 'ours'\ntorch.library.define(f'{N}::f', '() -> ()')",
        {},
        FIXED,
        True,
    ),
    ("", {"a.py": "", "a/__init__.py": ""}, CLASH, True),
    ("", {"a.py": "", "a/b.py": ""}, CLASH, True),
    ("", {"a.py": "", "A.py": ""}, CLASH, True),
    ("", {"\u00e9.py": "", "e\u0301.py": ""}, CLASH, True),
    ("", {"_ops.py": "MINE = 1"}, CLASH, True),
    ("", {"_ops/__init__.py": ""}, CLASH, True),
    ("", {"types.py": ""}, CLASH, True),
    ("", {"json/__init__.py": ""}, CLASH, True),
    ("", {"json/a.py": "", "b/types.py": ""}, [], True),
    ("", {"a.py": "", "a.pyi": "", "b/a.py": ""}, [], True),
]

LOAD_EACH = """
    import json, pathlib, sys, kernels, torch
    def loads(folder):
        sys.modules.pop("demo", None)
        sys.modules.pop("demo.util", None)
        try:
            return bool(kernels.get_local_kernel(pathlib.Path(folder)))
        except Exception:
            return False
    print(json.dumps([loads(folder) for folder in sys.argv[1:]]))
"""


def test_the_findings_agree_with_the_client(make_project, tmp_path):
    found, folders = [], []
    for index, (init, files, _, _) in enumerate(CASES):
        project = python_only(make_project(tmp_path, str(index)), {"__init__.py": init, **files})
        fails = any(severity == "error" for _, severity in CASES[index][2])
        found.append(findings(project, status=int(fails)))
        ignores = [f'[[check.ignore]]\nname = "{x["check"]}"\nreason = "test"\n' for x in found[-1]]
        project.write({"kbuild.toml": "".join(ignores)}).json("build")
        folders.append(project.path / "build/torch-cpu")
    loaded = json.loads(run_python(LOAD_EACH, *folders))
    outcomes = [(*case[:2], summary(x), y) for case, x, y in zip(CASES, found, loaded, strict=True)]
    assert outcomes == CASES


def test_compiled_code_may_define_what_python_registers(project):
    init = OPS + "@torch.library.register_fake(own('scale'))\ndef _(x): 0"
    project.torch(kernel("k", "cpu", ["k.cpp"]), {"k.cpp": 'auto s = "scale(int x)";', INIT: init})
    assert findings(project) == []
    assert summary(findings(project.write({"k.cpp": ""}))) == [("op-registration", "warning")]


def test_each_file_that_does_not_ship_is_named(project):
    left_out = ["a.json", "b.json", "sub/c.cu", "LICENSE", ".hidden/d.py"]
    litter = ["__pycache__/a.pyc", ".gitignore", ".mypy_cache/a.json"]
    python_only(project, dict.fromkeys(left_out + litter, ""))
    report = project.kbuild("build").stderr
    assert [name for name in left_out + litter if f"demo/{name}" in report] == left_out
    assert summary(findings(project)) == [("unshipped-file", "warning")] * 5
    project.write({INIT: "'a.json'\nopen('b.json')"})
    assert [x["line"] for x in findings(project) if x["check"] == "unshipped-data"] == [2]


def test_an_executable_file_keeps_its_mode(project):
    python_only(project, {"run.py": "", "odd.py": ""}).json("build")
    (project.path / "torch-ext/demo/run.py").chmod(0o700)
    (project.path / "torch-ext/demo/odd.py").chmod(0o600)
    project.json("build", umask=0o022)
    expected = {"run.py": 0o755, "odd.py": 0o644}
    (project.path / "build/torch-cpu/run.py").chmod(0o644)
    project.json("build", umask=0o022)
    built = {name: (project.path / "build/torch-cpu" / name).stat().st_mode for name in expected}
    # As a CI artifact would.
    (project.path / "build/torch-cpu/run.py").chmod(0o644)
    project.kbuild("package", "--out=dist", "--archives", "--wheels")
    with tarfile.open(next(project.path.glob("dist/**/*.tar.gz"))) as archive:
        archived = {x.name.rpartition("/")[2]: x.mode for x in archive}
    with zipfile.ZipFile(next(project.path.glob("dist/**/*.whl"))) as wheel:
        zipped = {x.filename.rpartition("/")[2]: x.external_attr >> 16 for x in wheel.infolist()}
    for modes in (built, archived, zipped):
        assert {name: modes[name] & 0o777 for name in expected} == expected


@pytest.mark.parametrize("folder", [".", "build"])
def test_check_needs_no_store_and_no_sandbox(project, tmp_path, folder):
    python_only(project, {"__init__.py": "def f():\n  from . import nothing"}).json("build")
    bare = {"KBUILD_HOME": tmp_path / "empty", "PATH": tmp_path / "bin"}
    command = ("check", folder, "--offline", "--runner=podman")
    report = project.json(*command, env=bare)
    assert summary(report["findings"]) == [("unverified-python", "note")]
    write_program(tmp_path / "bin/python3", f'exec {sys.executable} "$@"')
    assert summary(project.json(*command, env=bare)["findings"]) == MAY_BREAK
    assert not (tmp_path / "empty/v1/layers").exists()


def test_the_pinned_python_decides_on_syntax_that_the_host_s_refuses(project, tmp_path):
    python_only(project, {"__init__.py": "type Shape = list[int]"}).json("build")
    refusal = {"check": "python-syntax", "message": "too new", "file": "__init__.py", "line": 1}
    report = json.dumps([refusal | {"fatal": True, "operator": ""}])
    write_program(tmp_path / "bin/python3", f"echo '{report}' >\"$6\"")
    env = {"KBUILD_HOME": tmp_path / "empty", "PATH": f"{tmp_path}/bin:{os.environ['PATH']}"}
    assert "too new" in project.kbuild("check", "build", "--offline", env=env, status=1).stdout
    project.kbuild("package", "build", "--out=dist", env=env)


def test_load_takes_any_folder_of_variants(project, make_project, tmp_path):
    init = "from ._ops import ops"
    project.torch(kernel("k", "cpu", ["k.cpp"]), {"k.cpp": "", INIT: init}).build(CPU)
    elsewhere = make_project(tmp_path, "elsewhere")
    for name in ("renamed", f"all/{CPU}", f"all/{CPU.replace('213', '29')}"):
        shutil.copytree(project.path / "build" / CPU, elsewhere.path / name)
    report = elsewhere.kbuild("check", "all", *LOAD)
    assert f"loaded all/{CPU}" in report.stderr and "has Torch 2.13" in report.stdout
    # Nothing can be installed, so the machine's own Python serves.
    write_program(tmp_path / "bin/python3", f'exec {sys.executable} "$@"')
    bare = {"KBUILD_HOME": tmp_path / "empty", "PATH": tmp_path / "bin"}
    report = elsewhere.kbuild("check", "renamed", "--load", "--offline", env=bare)
    assert f"loaded {elsewhere.path}/renamed" in report.stderr
