"""check-config refuses what a build would refuse, with the same words and with no download."""

import pytest
from harness import GENERAL, kernel, snapshot


def library(backend, source, **keys):
    general = GENERAL.replace('"cpu", "cuda", "rocm"', f'"{backend}"')
    return {
        "build.toml": f"{general}[library]\n{kernel('k', backend, [source], **keys)}",
        source: "",
    }


def python_only(module):
    return {"build.toml": GENERAL + "[torch-noarch]\n", "torch-ext/demo/__init__.py": module}


MISTAKES = {
    "cannot compile 'k.cu'": library("cpu", "k.cu"),
    "cannot compile 'k.hip'": library("cuda", "k.hip"),
    "no source file to compile": library("cpu", "k.h"),
    "CMake cannot build from": library("cpu", "a;b.cpp"),
    "none of the architectures": library("cuda", "k.cu", cuda_capabilities=["3.5"]),
    "failed a check": python_only("from .absent import name\n"),
}


@pytest.mark.parametrize("words", MISTAKES)
def test_it_refuses_as_a_build_does(project, words):
    project.write(MISTAKES[words])
    checked, built = (
        [line for line in project.fail(*command).splitlines() if words in line]
        for command in (["check-config"], ["build", "--offline"])
    )
    assert checked and checked == built


def test_a_spec_for_another_builder_is_sound(project):
    assert "skipped" in project.write(library("metal", "k.metal")).kbuild("check-config").stderr


def test_benchmarks_that_lead_out_of_the_project(project, tmp_path):
    (tmp_path / "outside").mkdir()
    (project.write(python_only("")).path / "benchmarks").symlink_to(tmp_path / "outside")
    assert "benchmarks" in project.fail("check-config")


def test_it_needs_no_toolchain_and_writes_nothing(project, tmp_path):
    project.env["KBUILD_HOME"] = tmp_path / "empty"
    before = snapshot(project.torch(kernel("k", "cpu", ["k.cpp"]), {"k.cpp": ""}).path)
    assert project.json("check-config")["ok"]
    assert snapshot(project.path) == before and not list(tmp_path.glob("empty/v1/layers/*"))
    project.write({"torch-ext/demo/__init__.py": "from .absent import name\n"})
    assert "failed a check" in project.fail("check-config")


def test_only_the_pinned_python_may_refuse_syntax(project, tmp_path):
    """The host's may be older than the syntax."""
    project.write(python_only("def broken(:\n"))
    assert "error: Python 3." in project.fail("check-config")
    project.env["KBUILD_HOME"] = tmp_path / "empty"
    assert "warning: Python 3." in project.kbuild("check-config").stderr
