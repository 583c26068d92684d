"""No file ships merely because of its name or its folder."""

import shutil
import sys
import zipfile

import pytest
from extensions import answering, for_python, write_extension
from harness import CPU, Project, snapshot

SECRET = "made-up-secret"
PACKAGE = ["package", "--out=../dist", "--overwrite"]
STRAYS = [
    "CARD.md",
    "LICENSES/private.txt",
    "NOTICE.txt",
    "benchmarks/benchmark_mine.py",
    "benchmarks/results/token.txt",
    "torch-ext/demo/local.py",
    "torch-ext/demo/notes/keys.txt",
]


def leaks(files):
    return [path for path, data in files.items() if SECRET.encode() in data]


@pytest.mark.parametrize("ignored", [True, False])
@pytest.mark.parametrize("kind", ["plain", "split index", "reftable", "no git"])
def test_what_git_does_not_track_stays_behind(python_kernel, hub, tmp_path, kind, ignored):
    (python_kernel.path / "CARD.md").unlink()
    python_kernel.write({".gitignore": "\n".join(STRAYS * ignored), "LICENSE": "ours"})
    python_kernel.git("init", "--quiet", *["--ref-format=reftable"] * (kind == "reftable"))
    python_kernel.commit()
    if kind == "split index":
        python_kernel.git("update-index", "--split-index")
    if kind == "no git":
        python_kernel.env["PATH"] = tmp_path
    log = python_kernel.write(dict.fromkeys(STRAYS, f"# {SECRET}")).kbuild("build").stderr
    assert [path for path in STRAYS if path not in log] == []
    assert ("git ignores them" in log, "does not track them" in log) == (ignored, not ignored)
    # An untracked file may have been forgotten.
    options = [] if ignored else ["--allow-dirty"]
    if options:
        assert "torch-ext/demo/local.py (untracked)" in python_kernel.fail(*PACKAGE)
    python_kernel.kbuild(*PACKAGE, *options)
    python_kernel.kbuild("upload", *options)
    for files in (python_kernel.tree(), snapshot(tmp_path / "dist"), hub.files("v1")):
        assert leaks(files) == []
        for end in ("torch-cpu/LICENSE", "torch-cpu/small.bin", "benchmarks/benchmark.py"):
            assert any(path.endswith(end) for path in files)
    assert "README.md" not in hub.files("main")


def test_git_add_is_enough_and_a_test_needs_not_even_that(python_kernel):
    python_kernel.write({"tests/test_it.py": "def test_it():\n    import demo.new\n"}).commit()
    python_kernel.write({"torch-ext/demo/new.py": ""})
    python_kernel.kbuild("test", "--backend=cpu", "--for-python", sys.executable)
    assert "new.py (not tracked by git)" in python_kernel.fail(*PACKAGE, "--allow-dirty")
    python_kernel.kbuild("build", "--backend=cpu")
    assert "torch-cpu/new.py" not in python_kernel.tree()
    python_kernel.git("add", "torch-ext")
    python_kernel.kbuild("build", "--backend=cpu")
    assert "torch-cpu/new.py" in python_kernel.tree()


@pytest.mark.parametrize(("pattern", "ships"), [("*.bin", False), ("project/", True)])
def test_a_project_that_its_repository_does_not_hold(python_kernel, tmp_path, pattern, ships):
    outer = Project(tmp_path, {}).write({".gitignore": pattern})
    outer.git("init", "--quiet")
    python_kernel.kbuild("build", "--backend=cpu")
    tree = python_kernel.tree()
    assert "benchmarks/benchmark.py" in tree and ("torch-cpu/small.bin" in tree) == ships


@pytest.mark.parametrize("line", ["from ._version import v", "from . import _version"])
def test_a_function_that_needs_an_ignored_module(python_kernel, line):
    files = {"torch-ext/demo/a.py": f"def f():\n  {line}", "torch-ext/demo/_version.py": "v = 1"}
    python_kernel.write({".gitignore": "_version.py", **files}).commit()
    assert "git does not track _version.py [relative-import]" in python_kernel.fail("build")
    python_kernel.write({"torch-ext/demo/a.py": f"try: {line}\nexcept ImportError: pass"})
    python_kernel.kbuild("build", "--backend=cpu")


@pytest.mark.parametrize(
    ("pattern", "added", "expected"),
    [
        ("build*\nlocal.py", [], ["NOTICE", "benchmark.py"]),
        ("build*", ["project/torch-ext"], []),
    ],
)
def test_a_spec_that_git_ignores_lets_no_stray_through(
    python_kernel, tmp_path, pattern, added, expected
):
    outer = Project(tmp_path, {}).write({".gitignore": pattern})
    outer.git("init", "--quiet")
    outer.git("add", ".gitignore", *added)
    python_kernel.write({"NOTICE": "", "torch-ext/demo/local.py": ""})
    python_kernel.kbuild("build", "--backend=cpu")
    names = {path.rpartition("/")[2] for path in python_kernel.tree()}
    assert sorted(names & {"NOTICE", "benchmark.py", "local.py"}) == expected


def test_submodules_clones_and_links_within_the_package(python_kernel, tmp_path):
    package = python_kernel.path / "torch-ext/demo"
    Project(tmp_path / "origin", {}).write({"part.py": ""}).commit()
    python_kernel.write({"common/shared.py": "", "torch-ext/demo/vendored/kept.py": ""})
    (package / "linked").symlink_to("../../common")
    python_kernel.commit()
    add = ["-c", "protocol.file.allow=always", "submodule", "add", "--quiet"]
    python_kernel.git(*add, str(tmp_path / "origin"), "torch-ext/demo/sub")
    python_kernel.commit()
    python_kernel.git("clone", "--quiet", str(tmp_path / "origin"), "torch-ext/demo/clone")
    python_kernel.git("init", "--quiet", "torch-ext/demo/vendored")
    python_kernel.write({"common/stray.py": "", "torch-ext/demo/sub/stray.py": ""})
    python_kernel.kbuild("build", "--backend=cpu")
    nested = [path for path in python_kernel.tree() if path.count("/") == 2]
    assert sorted(nested) == [
        "torch-cpu/linked/shared.py",
        "torch-cpu/sub/part.py",
        "torch-cpu/vendored/kept.py",
    ]


def test_an_extension_s_globs_leave_out_what_its_names_take(project, tmp_path):
    write_extension(project, answering("demo._C", "cpu", 1), {".gitignore": "local.py\n_v.py\n"})
    project.edit("build.toml", '"demo/*.py"', '"demo/*.py", "demo/_v.py"')
    project.write({"src/demo/local.py": f"# {SECRET}", "src/demo/_v.py": ""}).commit()
    project.build(for_python(CPU))
    project.kbuild(*PACKAGE, "--wheels", "--allow-dirty")
    with zipfile.ZipFile(next(tmp_path.glob("dist/**/*.whl"))) as wheel:
        assert "demo/_v.py" in wheel.namelist() and "demo/local.py" not in wheel.namelist()


@pytest.mark.parametrize("place", ["project", "copy", "package", "clone"])
def test_what_was_put_beside_the_variants_stays_behind(python_kernel, hub, tmp_path, place):
    python_kernel.kbuild("build")
    python_kernel.kbuild("package", "--out=../first")
    folder = python_kernel.path / "build"
    if place == "copy":
        folder = shutil.copytree(folder, tmp_path / "copy")
    elif place != "project":
        folder = tmp_path / "first/demo/v1"
    if place == "clone":
        (folder / "kbuild-package.json").unlink()
        Project(folder, {}).git("init", "--quiet")
        Project(folder, {}).git("add", "--all")
    (folder / "benchmarks/benchmark_mine.py").write_text(f"# {SECRET}")
    assert "benchmark_mine.py" in python_kernel.kbuild(*PACKAGE, folder).stderr
    python_kernel.kbuild("upload", folder, "--repo-id=org/demo")
    for files in (snapshot(tmp_path / "dist/demo/v1"), hub.files("v1")):
        assert leaks(files) == [] and "benchmarks/benchmark.py" in files


@pytest.mark.parametrize("name", ["kbuild.TOML", "KBuild.toml", "kbuild.toml.txt", "kbuild.LOCK"])
def test_a_misnamed_file_of_settings_is_not_passed_over(python_kernel, name):
    meant = name.lower().removesuffix(".txt")
    log = python_kernel.write({name: ""}).fail("list-variants")
    assert f"'{name}'" in log and f"rename it to {meant}" in log
