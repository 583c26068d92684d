"""A variant that is older than its project's sources is not released in silence."""

import json
import shutil
import sys

import pytest
from harness import PLAIN, kernel, returning

PACKAGE = ["package", "--out=../dist", "--overwrite"]


def stale_findings(project, *arguments):
    findings = project.json("check", *arguments)["findings"]
    return [(x["severity"], x["message"]) for x in findings if x["check"] == "stale"]


@pytest.mark.parametrize("command", [PACKAGE, [*PACKAGE, "build"], ["upload"]])
def test_each_changed_added_and_removed_input_is_named(python_kernel, hub, command):
    python_kernel.kbuild("build")
    python_kernel.write({"README.md": "no input"}).kbuild(*command)
    python_kernel.write({"torch-ext/demo/new.txt": "", "kbuild.toml": ""})
    python_kernel.edit("torch-ext/demo/__init__.py", "x * factor", "factor * x")
    python_kernel.edit("build.toml", "[general]", "# A remark\n[general]")
    (python_kernel.path / "torch-ext/demo/small.bin").unlink()
    changes = (
        "build.toml (changed), kbuild.toml (added), torch-ext/demo/__init__.py (changed), "
        "torch-ext/demo/new.txt (added), torch-ext/demo/small.bin (removed)\n"
    )
    assert changes in python_kernel.fail(*command)
    assert changes in python_kernel.kbuild(*command, "--allow-stale").stderr


def test_only_a_tree_with_a_project_beside_it_is_judged(python_kernel, tmp_path):
    python_kernel.kbuild("build")
    python_kernel.kbuild("package", "--out=dist")
    shutil.copytree(python_kernel.path / "build", tmp_path / "away/tree")
    python_kernel.write({"torch-ext/demo/new.txt": ""})
    for folder in ("../away/tree", "dist/demo/v1"):
        assert "stale" not in python_kernel.kbuild(*PACKAGE, folder).stderr
        assert stale_findings(python_kernel, folder) == []
    shutil.rmtree(python_kernel.path / "build")
    assert "new.txt" in python_kernel.fail(*PACKAGE, ".", "../away/tree")


def test_a_variant_kept_from_an_earlier_build(python_kernel, hub):
    python_kernel.kbuild("build")
    python_kernel.write({"torch-ext/demo/new.txt": ""}).kbuild("build-and-upload", "--backend=cpu")
    error = python_kernel.fail("upload")
    assert "\n  build/torch-cuda, build/torch-rocm: torch-ext/demo/new.txt" in error


def test_check_and_test_say_so(python_kernel):
    python_kernel.write({"tests/test_it.py": "def test_it():\n    import demo\n"})
    python_kernel.kbuild("build", "--backend=cpu")
    assert stale_findings(python_kernel) == []
    python_kernel.write({"torch-ext/demo/new.txt": ""})
    ((severity, message),) = stale_findings(python_kernel)
    assert severity == "warning" and "new.txt (added)" in message
    result = python_kernel.kbuild("test", "--current-env", "--for-python", sys.executable)
    assert message in result.stderr


def test_a_moved_pin_and_a_missing_source(project, hub):
    project.library(kernel("k", "cpu", ["k.cpp"]), {"k.cpp": returning(1)}).build(PLAIN)
    upload = ["upload", "--repo-id=org/demo", "--dry-run"]
    lock = json.loads((project.path / "kbuild.lock").read_text())
    lock["layers"]["base"][0]["sha256"] = "0" * 64
    project.write({"kbuild.lock": json.dumps(lock)})
    assert "kbuild.lock (changed)" in project.fail(*upload, env=hub.env)
    (project.path / "k.cpp").unlink()
    assert "'k.cpp' does not exist" in project.fail(*upload, env=hub.env)
    project.kbuild(*upload, "--allow-stale", env=hub.env)


def test_a_variant_with_no_record_only_warns(python_kernel):
    python_kernel.kbuild("build", "--backend=cpu")
    (python_kernel.path / "build/torch-cpu/provenance.intoto.json").unlink()
    python_kernel.kbuild("hash")
    assert "record no sources" in python_kernel.kbuild(*PACKAGE).stderr
    assert [severity for severity, _ in stale_findings(python_kernel)] == ["note"]


@pytest.mark.parametrize("folder", ["out/linux/tree", "out/linux/tree/torch-cpu", "../link"])
def test_the_project_is_found_from_any_depth_and_through_a_link(python_kernel, folder):
    python_kernel.kbuild("build", "--backend=cpu", "--out=out/linux/tree")
    (python_kernel.path / "../link").symlink_to(python_kernel.path / "out/linux/tree")
    python_kernel.write({"torch-ext/demo/new.txt": ""})
    assert "new.txt (added)" in python_kernel.fail(*PACKAGE, folder)


def test_an_old_card_or_benchmark_is_named(python_kernel):
    python_kernel.kbuild("build")
    assert "differ from the project's" not in python_kernel.kbuild(*PACKAGE).stderr
    python_kernel.write({"CARD.md": "new", "benchmarks/benchmark.py": "# new"})
    assert "CARD.md, benchmarks/benchmark.py;" in python_kernel.kbuild(*PACKAGE).stderr
