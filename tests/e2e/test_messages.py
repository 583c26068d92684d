"""Errors that name their true cause, and spellings that are no error."""

import shutil

import pytest
from harness import BWRAP, KBUILD, PLAIN, kernel, returning, run

BUILD = ("build", "--variant", PLAIN)


@pytest.fixture
def library(project):
    return project.library(kernel("k", "cpu", ["src/*.cpp"]), {"src/k.cpp": returning(1)})


@pytest.mark.parametrize(
    ("link", "target", "reason"),
    [
        ("src/x.cpp", "gone.cpp", "does not exist"),
        ("src/x.cpp", "/nowhere/gone.cpp", "does not exist"),
        ("src/x.cpp", "x.cpp", "cannot be reached"),
        ("kbuild.toml", "gone.toml", "does not exist"),
    ],
)
def test_a_broken_link(library, link, target, reason):
    (library.path / link).symlink_to(target)
    assert f"'{link}' is a link to '{target}', which {reason}" in library.fail(*BUILD)


def test_a_backslash(library):
    assert "'\\'" in library.write({"src/a\\b.cpp": ""}).fail(*BUILD)
    library.edit("build.toml", "src/*.cpp", "a\\b.c")
    assert "\\b is such a character; write '/'" in library.fail(*BUILD)
    library.edit("build.toml", "a\\b.c", "src\\k.cpp")
    assert "a backslash starts an escape" in library.fail(*BUILD)


def test_an_empty_timings_file_holds_no_timings(library):
    library.write({"times.json": ""})
    library.kbuild(*BUILD, "--timings=times.json", "--record-timings=times.json")
    assert "src/k.cpp" in (library.path / "times.json").read_text()


def test_results_on_another_disk(library, tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    (library.path / "build").symlink_to(disk)
    assert f"--out {disk}" in library.fail(*BUILD)
    library.kbuild(*BUILD, "--out", disk)
    assert f"package or upload {disk}" in library.fail("package", "--out=dist")
    library.kbuild("package", disk, "--out=dist")


@pytest.mark.needs_namespaces
@pytest.mark.parametrize(
    ("mount", "problem"),
    [
        (["--size", "16384", "--tmpfs", "{}"], "has no room left"),
        (["--ro-bind", "{}", "{}"], "is not writable"),
    ],
)
def test_a_cache_that_takes_no_write(library, tmp_path, mount, problem):
    cache = tmp_path / "cache"
    cache.mkdir()
    host = [BWRAP, "--dev-bind", "/", "/", *(word.format(cache) for word in mount)]
    env = {**library.env, "KBUILD_CACHE_DIR": cache}
    error = run(*host, KBUILD, *BUILD, env=env, cwd=library.path, status=1).stderr
    assert f"the compile cache in {cache} {problem}" in error and "set KBUILD_CACHE_DIR" in error


def test_numbers_and_letter_cases(project):
    def generated(table, settings, *options):
        project.library(table, {"k.cu": "", "kbuild.toml": settings})
        project.kbuild("generate", "--out=cmake", *options)
        paths = sorted(project.path.glob("cmake/**/CMakeLists.txt"))
        texts = {path: path.read_text() for path in paths}
        shutil.rmtree(project.path / "cmake")
        return texts

    variant = "library-cu130-x86_64-linux"
    usual = kernel("k", "cuda", ["k.cu"], cuda_capabilities=["8.0", "8.6", "9.0a", "12.0"])
    loose = kernel("k", "CUDA", ["k.cu"], cuda_capabilities=[8.0, 8.6, "90A", 12], cuda_minver=12.8)
    ignore = '[[check.ignore]]\nname = "OpenMP"\nreason = "test"\n'
    expected = generated(usual, "", "--variant", variant)
    assert expected
    assert generated(loose, ignore, "--variant", variant.upper(), "--runner=Auto") == expected
    project.edit("build.toml", "12.8", "12.10")
    assert 'put it in quotes: "12.10"' in project.fail("list-variants")
