"""A full disk is blamed on the folder that it holds, and on no other."""

import pytest
from harness import BWRAP, KBUILD, PLAIN, kernel, run

pytestmark = pytest.mark.needs_namespaces

# Its object takes 2 MB.
LARGE = "char large[2'000'000] = {1};\n"


@pytest.fixture
def error_if_small(project):
    project.library(kernel("k", "cpu", ["k.cpp"]), {"k.cpp": LARGE})

    def error(folder, *command):
        folder.mkdir(parents=True, exist_ok=True)
        host = [BWRAP, "--dev-bind", "/", "/", "--size", "1000000", "--tmpfs", folder]
        argv = [*host, KBUILD, *(command or ("build", "--variant", PLAIN))]
        return run(*argv, env=project.env, cwd=project.path, status=1).stderr

    return error


def test_the_cache(project, error_if_small, tmp_path):
    cache = project.env["KBUILD_CACHE_DIR"] = tmp_path / "cache"
    error = error_if_small(cache)
    assert f"the compile cache in {cache} has no room left" in error
    assert "KBUILD_CACHE_DIR" in error and "KBUILD_HOME" not in error


def test_the_scratch_space_of_a_store_within_the_cache(project, error_if_small, tmp_path):
    project.env["KBUILD_CACHE_DIR"] = tmp_path
    error = error_if_small(tmp_path / "home/v1/tmp")
    assert f"the scratch space of the store in {tmp_path}/home has no room left" in error
    assert "KBUILD_HOME" in error and "KBUILD_CACHE_DIR" not in error


def test_the_output_of_a_build_and_a_package(project, error_if_small, tmp_path):
    """It lies within KBUILD_HOME, on a disk of its own."""
    out = tmp_path / "home/out"
    error = error_if_small(out, "build", "--variant", PLAIN, "--out", out)
    assert f"the output folder {out} has no room left" in error
    assert "--out" in error and "KBUILD_" not in error

    project.build(PLAIN)
    error = error_if_small(out, "package", "--out", out)
    assert f"{out}/" in error and "make room" in error and "KBUILD_" not in error
