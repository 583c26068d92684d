"""kbuild removes and replaces only what it wrote."""

import json
import shutil

import pytest
from harness import PLAIN, ROOT, Project, kernel, snapshot

BUILD = ["build", "--backend=cpu"]
VARIANT = "build/torch-cpu"
RECORD = ".kbuild-written.json"


def text(project, name):
    return (project.path / name).read_text()


@pytest.fixture
def library(project):
    return project.library(kernel("k", "cpu", ["k.c", "*.h"]), {"k.c": "", "a.h": "", "b.h": ""})


def test_the_users_files_in_a_variant_survive(python_kernel):
    python_kernel.kbuild(*BUILD)
    mine = {"notes/todo.md": "mine", "new.txt": "in the way", "_ops.py": "# edited"}
    python_kernel.write({f"{VARIANT}/{name}": content for name, content in mine.items()})
    python_kernel.write({f"{VARIANT}/__pycache__/_ops.cpython-312.pyc": ""})
    (python_kernel.path / VARIANT / "link").symlink_to("nowhere")
    python_kernel.kbuild("hash")
    metadata = text(python_kernel, f"{VARIANT}/metadata.json")
    (python_kernel.path / "torch-ext/demo/small.bin").unlink()
    log = python_kernel.write({"torch-ext/demo/new.txt": "built"}).kbuild(*BUILD).stderr

    assert "link, notes/todo.md" in log and (python_kernel.path / VARIANT / "link").is_symlink()
    assert snapshot(python_kernel.path / "build/.kbuild-kept/torch-cpu") == {
        "new.txt": b"in the way",
        "_ops.py": b"# edited",
        "metadata.json": metadata.encode(),
    }
    python_kernel.kbuild(*BUILD, "--out=../fresh")
    fresh = snapshot(python_kernel.path / "../fresh/torch-cpu")
    assert snapshot(python_kernel.path / VARIANT) == fresh | {"notes/todo.md": b"mine"}

    python_kernel.write({f"{VARIANT}/_ops.py": "# again"}).kbuild(*BUILD)
    assert text(python_kernel, "build/.kbuild-kept/torch-cpu/_ops.py.2") == "# again"


@pytest.mark.parametrize("name", ["", "/notes.txt", "/metadata.json"])
def test_a_variants_place_is_not_taken_from_another(python_kernel, name):
    python_kernel.write({VARIANT + name: '{"provenance": {"kernel-builder": {"version": "0.17"}}}'})
    before = python_kernel.tree()
    assert "is in the way" in python_kernel.fail("build")
    assert python_kernel.tree() == before


def test_only_recorded_extras_are_replaced_and_removed(python_kernel):
    python_kernel.write({"benchmarks/old.py": "", "benchmarks/edited.py": ""}).kbuild(*BUILD)
    mine = {"CARD.md": "edited", "benchmarks/edited.py": "#", "benchmarks/a.csv": "", "temps/x": ""}
    python_kernel.write({f"build/{name}": content for name, content in mine.items()})
    shutil.rmtree(python_kernel.path / "benchmarks")
    assert "build/CARD.md is left as it is" in python_kernel.kbuild(*BUILD).stderr
    (python_kernel.path / "CARD.md").unlink()
    python_kernel.kbuild(*BUILD)
    left = {
        name: data.decode() for name, data in python_kernel.tree().items() if "torch" not in name
    }
    assert left == mine


def test_a_record_reaches_nothing_outside_its_folder(python_kernel):
    python_kernel.kbuild(*BUILD)
    record = json.loads(text(python_kernel, f"build/{RECORD}"))
    (empty,) = (x["sha256"] for x in record["files"] if x["path"] == "benchmarks/benchmark.py")
    victim = python_kernel.path / "benchmarks/benchmark.py"
    (python_kernel.path / "build/up").symlink_to("..")
    for path in ("../benchmarks/benchmark.py", "up/benchmarks/benchmark.py", str(victim)):
        record["files"].append({"path": path, "sha256": empty})
    python_kernel.write({f"build/{RECORD}": json.dumps(record)}).kbuild(*BUILD)
    assert victim.exists()
    python_kernel.write({f"build/{RECORD}": json.dumps({**record, "format": 2})})
    assert "upgrade kbuild" in python_kernel.fail(*BUILD)


def test_a_package_keeps_the_users_files(python_kernel, tmp_path):
    python_kernel.kbuild("build")
    python_kernel.kbuild("package", "--out=../dist", "--wheels")
    package = Project(tmp_path / "dist/demo/v1", {})
    package.write({"wheels/SHA256SUMS": "mine", "CARD.md": "edited"})
    python_kernel.kbuild("package", "--out=../dist", "--overwrite")
    assert snapshot(package.path / "wheels") == {"SHA256SUMS": b"mine"}
    assert snapshot(tmp_path / "dist/demo/.kbuild-kept") == {"v1/CARD.md": b"edited"}


def test_repackaging_does_not_make_the_users_files_kbuilds(python_kernel, tmp_path):
    python_kernel.kbuild("build")
    python_kernel.kbuild("package", "--out=../dist")
    package = Project(tmp_path / "dist/demo/v1", {})
    package.write({"benchmarks/mine.csv": "mine", "CARD.md": "edited"})
    python_kernel.kbuild("package", package.path, "--out=../dist")
    package.edit("kbuild-package.json", "org/demo", "org/other")
    manifest = text(package, "kbuild-package.json")
    python_kernel.kbuild("package", "--out=../dist", "--overwrite")
    assert text(package, "benchmarks/mine.csv") == "mine"
    assert snapshot(tmp_path / "dist/demo/.kbuild-kept/v1") == {
        "CARD.md": b"edited",
        "kbuild-package.json": manifest.encode(),
    }


def test_the_first_releases_outputs_are_recognised(project):
    shutil.copytree(ROOT / "tests/outputs/0.1.0", project.path, dirs_exist_ok=True)
    shutil.copytree(project.path / "dist/demo/v1" / VARIANT, project.path / VARIANT)
    project.kbuild("package", "--out=dist")
    project.write({"torch-ext/demo/__init__.py": "# newer"})
    (project.path / "torch-ext/demo/old.py").unlink()
    assert "old.py (removed)" in project.fail("package", "--out=dist", "--overwrite")
    shutil.rmtree(project.path / "dist")
    shutil.copytree(ROOT / "tests/outputs/0.1.0/dist", project.path / "dist")
    project.kbuild(*BUILD)
    project.kbuild("package", "--out=dist", "--overwrite")
    assert [name for name in snapshot(project.path) if "old.py" in name or "kept" in name] == []
    assert text(project, "build/CARD.md") == "# org/demo\n"


def test_generate_spares_what_it_did_not_write(library):
    generate = ["generate", "--variant", PLAIN, "--out=../cmake"]
    folder = Project(library.path.parent / "cmake" / PLAIN / "all", {})
    folder.write({"CMakeLists.txt": "mine"})
    assert "is in the way" in library.fail(*generate)
    (folder.path / "CMakeLists.txt").unlink()
    library.kbuild(*generate)
    folder.write({"src/mine.c": "mine", "src/k.c": "edited"})
    (library.path / "b.h").unlink()
    library.kbuild(*generate)
    assert snapshot(folder.path / "src") == {"a.h": b"", "k.c": b"", "mine.c": b"mine"}
    assert snapshot(folder.path / ".kbuild-kept") == {"src/k.c": b"edited"}


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("out.json", ["build", "--variant", PLAIN, "--trace=out.json"]),
        ("out.json", ["upload", "--dry-run", "--output-json=out.json"]),
        ("README.md", ["fill-card", ".", "README.md"]),
        ("compile_commands.json", ["generate", "--compile-commands", "--variant", PLAIN]),
    ],
)
def test_an_output_file_replaces_only_its_own_kind(library, hub, name, command):
    library.env |= hub.env
    library.edit("build.toml", "[library]", '[general.hub]\nrepo-id = "org/demo"\n[library]')
    library.write({"CARD.md": "# Card\n{{ version }}\n", name: "a thesis"}).build(PLAIN)
    assert f"{name} is in the way" in library.fail(*command)
    assert text(library, name) == "a thesis"

    library.write({name: ""}).kbuild(*command)
    library.write({"CARD.md": "# Other\n", "k.c": "int k;"}).build(PLAIN)
    library.kbuild(*command)
    assert not (library.path / ".kbuild-kept").exists()

    edited = text(library, name) + "edited"
    library.write({name: edited}).kbuild(*command)
    assert text(library, f".kbuild-kept/{name}") == edited != text(library, name)


def test_clean_pyproject_removes_only_what_is_recorded(python_kernel):
    before = snapshot(python_kernel.path)
    python_kernel.kbuild("create-pyproject")
    python_kernel.kbuild(*BUILD, "--out=.kbuild/build")
    mine = {"pyproject.toml": text(python_kernel, "pyproject.toml") + "#", ".kbuild/notes": ""}
    assert (
        "pyproject.toml stays" in python_kernel.write(mine).kbuild("clean-pyproject", "-f").stderr
    )
    assert set(snapshot(python_kernel.path)) == {*before, *mine, "kbuild.lock"}
