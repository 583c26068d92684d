"""The tarball."""

import re
import shutil
import tarfile
from pathlib import Path

import pytest
from harness import PLAIN, ROOT, kernel, returning, run


@pytest.mark.needs_namespaces
def test_the_tarball_builds_with_glibc_2_28_and_nothing_else(tarball, project, layers, tmp_path):
    with tarfile.open(tarball) as archive:
        archive.extractall(tmp_path / "unpacked", filter="data")
    (prefix,) = (tmp_path / "unpacked").iterdir()
    cache = (ROOT / "build/CMakeCache.txt").read_text()
    build_environment = Path(re.search(r"^CMAKE_PREFIX_PATH:\w+=(.*)$", cache, re.MULTILINE)[1])
    glibc = build_environment / "x86_64-conda-linux-gnu/sysroot/lib64"
    assert (glibc / "libc-2.28.so").exists()
    store = next(iter(layers.values())).parents[1]
    host = [shutil.which("bwrap") or prefix / "libexec/kbuild/bwrap", "--unshare-user"]
    host += ["--uid", "1234", "--gid", "1234", "--clearenv", "--bind", "/proc", "/proc"]
    host += ["--dev", "/dev", "--tmpfs", "/tmp", "--ro-bind", glibc, "/lib64"]
    host += ["--ro-bind", prefix, "/moved here", "--ro-bind", store, store]
    host += ["--bind", tmp_path, tmp_path, "--chdir", project.path, "--setenv", "HOME", "/tmp"]
    host += ["--setenv", "KBUILD_HOME", project.env["KBUILD_HOME"], "/moved here/bin/kbuild"]

    project.library(kernel("k", "cpu", ["k.cpp"]), {"k.cpp": returning(42)})
    assert "/moved here/libexec/kbuild/micromamba" in run(*host, "doctor").stdout
    run(*host, "build", "--variant", PLAIN)
    assert project.answer() == 42

    assert "libgit2-" in (prefix / "share/doc/kbuild/THIRD-PARTY").read_text()
    page = run("groff", "-man", "-Tascii", "-ww", "-P-cbou", prefix / "share/man/man1/kbuild.1")
    assert (page.stderr, "--split-archs" in page.stdout) == ("", True)
