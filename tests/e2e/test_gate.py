"""What package, sign and upload all refuse."""

import json
import os
import re
import shutil

import pytest
from extensions import answering, for_python, write_extension
from harness import CPU, PLAIN, gpu_source, kernel, returning, write_program
from releases import HUB, as_published, variants_of

CUDA_LIBRARY = "library-cu130-x86_64-linux"
PACKAGE = ["package", "--out=../dist", "--overwrite"]
INIT = "torch-ext/demo/__init__.py"


@pytest.fixture
def ask_all(project, hub, tmp_path):
    """Runs the three commands. Gives their refusals, or checks that each got past the gate."""
    write_program(tmp_path / "bin/cosign", "echo cosign was reached; exit 1")
    env = {**hub.env, "PATH": f"{tmp_path}/bin:{os.environ['PATH']}"}

    def ask(*options, refused=True):
        upload = ["upload", "--repo-id=org/demo"]
        logs = [
            project.kbuild(*command, *options, env=env, status=int(refused)).stderr
            for command in (PACKAGE, upload)
        ]
        logs.append(project.fail("sign", *options, env=env))
        assert ("cosign was reached" in logs[-1]) != refused
        assert (tmp_path / "dist/demo").exists() == bool(hub.repositories) == (not refused)
        return logs

    return ask


def as_foreign(folder):
    """As another builder would leave it: with no record of its sources."""
    (folder / "provenance.intoto.json").unlink()
    metadata = json.loads((folder / "metadata.json").read_text())
    del metadata["provenance"], metadata["digest"]
    (folder / "metadata.json").write_text(json.dumps(metadata))


def test_every_reason_is_named_at_once_and_has_its_own_option(project, ask_all):
    table = kernel("k", "cuda", ["k.cu"], cuda_capabilities=["8.0", "9.0+PTX"])
    project.library(table, {"k.cu": gpu_source()}).commit()
    project.write({"k.cu": gpu_source("other")}).build(CUDA_LIBRARY, "--debug", "--gpu-arch=9.0")
    project.write({"k.cu": gpu_source("third"), f"build/{CUDA_LIBRARY}/notes.txt": ""})
    options = ["stale", "failing", "debug", "fewer-archs", "dirty"]
    for log in ask_all():
        assert "5 reasons" in log and re.findall("or pass --allow-(.*)", log) == options
        for named in ("k.cu (changed)", "notes.txt", "lacks 8.0, 9.0+PTX", "\n  k.cu\n"):
            assert named in log
    for kept in options:
        others = [f"--allow-{name}" for name in options if name != kept]
        assert re.findall("or pass --allow-(.*)", project.fail(*PACKAGE, *others)) == [kept]
    ask_all(*(f"--allow-{name}" for name in options), refused=False)


def test_a_build_for_all_gpus_is_no_trial_however_it_was_asked_for(project):
    table = kernel("k", "cuda", ["k.cu"], cuda_capabilities=["9.0"])
    project.library(table, {"k.cu": gpu_source()})
    project.build(CUDA_LIBRARY, "--gpu-arch=9.0a", "--lineinfo")
    project.kbuild(*PACKAGE)
    project.library(kernel("k", "cuda", ["k.cu"]), {}).build(CUDA_LIBRARY, "--gpu-arch=9.0")
    project.kbuild(*PACKAGE)
    table = kernel("k", "cuda", ["k.cu"], cuda_capabilities=["8.0", "9.0"])
    project.library(table, {}).build(CUDA_LIBRARY, "--gpu-arch=9.0")
    assert "lacks 8.0" in project.fail(*PACKAGE)
    assert project.json("verify")["ok"]


def test_debug_means_nothing_to_a_python_only_kernel(python_kernel, ask_all):
    python_kernel.kbuild("build", "--debug")
    ask_all(refused=False)


@pytest.mark.parametrize(
    ("text", "check"), [("def f()", "python-syntax"), ("from .no import x", "relative-import")]
)
def test_a_package_that_no_build_of_kbuild_s_has_checked(python_kernel, ask_all, text, check):
    python_kernel.kbuild("build", "--backend=cpu")
    python_kernel.write({"build/torch-cpu/__init__.py": text}).kbuild("hash")
    for log in ask_all():
        assert re.search(rf"torch-cpu/__init__.py:1: error: .*\[{check}\]", log)
    ask_all("--allow-failing", refused=False)


def test_a_symbol_that_nothing_defines_in_another_builder_s_variant(compiled):
    library = compiled.shared_object(CPU)
    name = b"aoti_torch_library_def"
    assert name in library.read_bytes()
    library.write_bytes(library.read_bytes().replace(name, name.replace(b"def", b"xyz")))
    as_foreign(library.parent)
    assert "[undefined-symbol]" in compiled.fail(*PACKAGE)


def test_an_extension_s_python_is_parsed_too(project):
    files = {"src/demo/more.py": "def f()", "src/demo/not-a-module.py": "{{ x }"}
    write_extension(project, answering("demo._C", "cpu", 1), files).build(for_python(CPU))
    log = project.fail(*PACKAGE, "--wheels")
    assert "demo/more.py:1: error" in log and "not-a-module" not in log


def test_an_extension_s_imports_of_itself_must_succeed(project):
    files = {
        ".gitignore": "_version.py",
        "src/demo/__init__.py": "import other\nfrom demo._C.sub import x\nfrom demo import a, _C\n",
        "src/demo/a.py": "from demo._version import v\nfrom .b import typo\n",
        "src/demo/b.py": "",
        "src/demo/_version.py": "v = 1",
    }
    write_extension(project, answering("demo._C", "cpu", 1), files).commit()
    project.build(for_python(CPU))
    errors = re.findall(r"(demo/\S+): error: imports '(.*?)'", project.fail(*PACKAGE))
    assert errors == [("demo/a.py:1", "demo._version"), ("demo/a.py:2", "typo")]


def test_two_trees_in_one_project(python_kernel, hub, ask_all):
    python_kernel.kbuild("build", "--backend=cpu", "--out=result")
    as_foreign(python_kernel.path / "result/torch-cpu")
    python_kernel.edit(INIT, "x * factor", "factor * x")
    python_kernel.kbuild("build", "--backend=cpu")
    for log in ask_all():
        assert "build and result hold different builds" in log
    assert python_kernel.json("check")["variants"] == ["build/torch-cpu"]
    assert python_kernel.json(*PACKAGE, "build")["packages"][0]["repo_id"] == "org/demo"
    python_kernel.kbuild("upload", "build")
    assert variants_of(hub.files("v1")) == as_published(python_kernel)

    shutil.rmtree(python_kernel.path / "result")
    shutil.copytree(python_kernel.path / "build", python_kernel.path / "result")
    python_kernel.kbuild(*PACKAGE)


def test_another_builder_s_tree_of_other_python_files_is_stale(python_kernel):
    python_kernel.kbuild("build", "--backend=cpu", "--out=result")
    as_foreign(python_kernel.path / "result/torch-cpu")
    python_kernel.kbuild(*PACKAGE)
    python_kernel.edit(INIT, "x * factor", "factor * x")
    assert f"result/torch-cpu: {INIT} (changed)" in python_kernel.fail(*PACKAGE)


def test_another_builder_s_leftover_beside_a_new_variant(python_kernel, ask_all):
    python_kernel.kbuild("build", "--backend=cuda")
    as_foreign(python_kernel.path / "build/torch-cuda")
    python_kernel.kbuild("hash")
    python_kernel.kbuild("build", "--backend=cpu")
    for log in ask_all():
        assert "build/torch-cuda: demo version 1, no record of its sources" in log
    ask_all("--allow-mixed-sources", refused=False)


def test_a_branch_keeps_no_variant_of_older_sources(python_kernel, hub):
    python_kernel.kbuild("build-and-upload")
    hub.publish("v1", {"build/torch-universal/demo/__init__.py": b""})
    before = hub.files("v1")
    python_kernel.edit(INIT, "x * factor", "factor * x")
    shutil.rmtree(python_kernel.path / "build")
    python_kernel.kbuild("build", "--backend=cpu")
    for options in ([], ["--dry-run"], ["--create-pr"]):
        log = python_kernel.fail("upload", *options)
        assert re.findall(r"^  (torch-\w+):", log, re.MULTILINE) == [
            "torch-cuda",
            "torch-rocm",
            "torch-universal",
        ]
        assert "--delete-others" in log and hub.files("v1") == before
    python_kernel.fail("upload", "--delete-others", "--allow-mixed-sources", status=2)

    python_kernel.kbuild("upload", "--allow-mixed-sources")
    assert hub.files("v1").keys() == before.keys()
    shutil.rmtree(python_kernel.path / "build")
    python_kernel.kbuild("build-and-upload", "--backend=cuda", "--delete-others")
    assert {path.split("/")[1] for path in variants_of(hub.files("v1"))} == {
        "torch-cpu",
        "torch-cuda",
    }
    python_kernel.kbuild("build-and-upload", "--backend=rocm")


def test_the_hub_s_reasons_come_with_the_local_ones(python_kernel, hub):
    python_kernel.commit()
    python_kernel.kbuild("build-and-upload")
    python_kernel.edit(INIT, "factor=2", "factor")
    log = python_kernel.fail("build-and-upload", "--backend=cpu")
    assert re.findall("or pass --allow-(.*)", log) == ["dirty", "mixed-sources", "api-change"]


def test_the_file_that_makes_a_build_dirty_is_named(project):
    project.library(kernel("k", "cpu", ["*.cpp"]) + HUB, {"k.cpp": returning(1)})
    project.write({".gitignore": "build*\n"}).git("init", "--quiet")
    project.git("add", "--all")
    project.git("commit", "--quiet", "--message=first")
    project.write({"new.cpp": ""}).build(PLAIN)
    log = project.fail(*PACKAGE)
    assert "build.toml (git ignores it" in log and "new.cpp (untracked)" in log
    project.git("add", "--force", "build.toml", "new.cpp")
    project.git("commit", "--quiet", "--message=second")
    assert "all is committed by now" in project.fail(*PACKAGE)
