"""Pins, the lock, and what happens to a package that is not the pinned one."""

import hashlib
import json
import zipfile

import pytest
from harness import BWRAP, CPU, CUDA, OLD_CUDA, PLAIN, ROCM, ROCM7, ROOT, Project, kernel, returning

WRONG = "0" * 64


@pytest.fixture
def locked(project):
    tables = kernel("a", "cpu", ["k.cpp"]) + kernel("b", "rocm", ["k.cpp"])
    project.torch(tables, {"k.cpp": ""}).kbuild("lock", "--variant", CPU, "--variant", ROCM)
    return project


def read_lock(project):
    return json.loads((project.path / "kbuild.lock").read_text())


def repin(project, layer, **fields):
    lock = read_lock(project)
    lock["layers"][layer][0].update(fields)
    project.write({"kbuild.lock": json.dumps(lock)})


def assert_refused_and_nothing_kept(project, variant, env=None):
    home = project.env["KBUILD_HOME"]
    layers = set((home / "v1/layers").iterdir())
    error = project.fail("build", "--variant", variant, env=env)
    assert set((home / "v1/layers").iterdir()) == layers
    assert list((home / "v1/tmp").iterdir()) == []
    assert not (project.path / "build").exists()
    return error


def test_a_conda_package_with_a_wrong_hash(locked):
    repin(locked, "manylinux-gcc-14", sha256=WRONG)
    error = assert_refused_and_nothing_kept(locked, CPU)
    assert WRONG in error and "libgcc-ng" in error


def test_a_wheel_with_a_wrong_hash(locked, server):
    name = read_lock(locked)["layers"]["torch-2.13"][0]["file"]
    with zipfile.ZipFile(server.folder / name, "w") as wheel:
        wheel.writestr("torch-2.13.0.dist-info/METADATA", "Name: torch\nVersion: 2.13.0\n")
    repin(locked, "torch-2.13", sha256=WRONG)
    env = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": server.url}
    assert WRONG in assert_refused_and_nothing_kept(locked, CPU, env)
    assert f"/{name}" in server.requests


@pytest.mark.parametrize("found_by", ["the catalog's time", "its version"])
def test_a_debian_package_that_has_left_the_mirrors(locked, server, found_by):
    """The lock has a time at which the archive lacks the file. Without apt, no mirror is known."""
    pin = next(x for x in read_lock(locked)["layers"]["rocm-6.4"] if "+" in x["version"])
    lock = read_lock(locked)
    lock["layers"]["rocm-6.4"] = [{**pin, "snapshot": "20261225T034752Z"}]
    locked.write({"kbuild.lock": json.dumps(lock)})
    listing = f"mr/binary/{pin['name']}/{pin['version']}/binfiles"
    files = [{"architecture": "arm64", "hash": 40 * "a"}]
    files.append({"architecture": pin["build"], "hash": 40 * "b"})
    served = {
        "the catalog's time": {f"archive/debian/{pin['snapshot']}/{pin['file']}": "the package"},
        "its version": {listing: json.dumps({"result": files}), f"file/{40 * 'b'}": "the package"},
    }
    tools = locked.path.parent / "bin"
    tools.mkdir()
    (tools / "bwrap").symlink_to(BWRAP)
    env = {"KBUILD_DEBIAN_SNAPSHOT": server.url, "PATH": tools}
    error = assert_refused_and_nothing_kept(locked, ROCM, env)
    assert "/binfiles" in error and "KBUILD_DEBIAN_MIRROR" in error
    Project(server.folder, {}).write(served[found_by])
    error = assert_refused_and_nothing_kept(locked, ROCM, env)
    assert f"received: {hashlib.sha256(b'the package').hexdigest()}" in error


def test_a_debian_package_with_a_wrong_hash(locked, server):
    (server.folder / "pool").mkdir()
    (server.folder / "pool/other.deb").write_text("not the pinned bytes")
    repin(locked, "rocm-6.4", file="pool/other.deb", sha256=WRONG)
    error = assert_refused_and_nothing_kept(locked, ROCM, {"KBUILD_DEBIAN_MIRROR": server.url})
    assert "other.deb does not have its pinned SHA-256" in error


def test_the_users_conda_mirror_is_used(locked, server, tmp_path):
    repin(locked, "manylinux-gcc-14", sha256=WRONG)
    (tmp_path / "condarc.yaml").write_text(
        f"mirrored_channels:\n  conda-forge: [{server.url}/cf]\n"
    )
    error = assert_refused_and_nothing_kept(locked, CPU, {"CONDARC": tmp_path / "condarc.yaml"})
    assert "404" in error
    assert any(path.startswith("/cf/linux-64/lib") for path in server.requests)


def test_the_first_build_writes_the_lock_and_later_ones_only_extend_it(project):
    project.library(kernel("k", "cpu", ["k.cpp"]), {"k.cpp": returning(1)})
    assert "does not pin base" in project.fail("build", "--variant", PLAIN, "--locked")
    assert not (project.path / "kbuild.lock").exists()
    project.build(PLAIN, "--offline")
    assert set(read_lock(project)["layers"]) == {"base", "gcc-14", "manylinux-gcc-14"}
    assert "://" not in (project.path / "kbuild.lock").read_text()
    project.build(PLAIN, "--locked")

    repin(project, "gcc-14", sha256=WRONG)
    cuda = ["--variant", "library-cu130-*"]
    assert project.json("lock", *cuda) == {"added": ["cuda-13.0"], "updated": []}
    assert read_lock(project)["layers"]["gcc-14"][0]["sha256"] == WRONG
    assert "the store lacks gcc-14" in project.fail("build", "--variant", PLAIN, "--offline")
    assert project.json("lock", *cuda, "--update") == {"added": [], "updated": ["gcc-14"]}
    catalog = json.loads((ROOT / "catalog/pins.json").read_text())["layers"]
    assert read_lock(project)["layers"].items() <= catalog.items()


def test_a_toolchain_fits_a_hosted_runner(project):
    rows = {row["name"]: row for row in project.json("toolchain", "list")["toolchains"]}
    for name in (CPU, CUDA, OLD_CUDA, ROCM, ROCM7):
        assert rows[name]["fetched"]
        assert 500e6 < sum(layer["disk_bytes"] for layer in rows[name]["layers"]) <= 2.5e9


def test_the_list_says_how_far_each_toolchain_was_tried(project):
    lines = {
        line.split()[0]: line for line in project.kbuild("toolchain", "list").stdout.splitlines()
    }
    assert "only compiled" in lines[ROCM] and "derived" in lines[ROCM]
    assert "only compiled" in lines[ROCM7]
    for name in (
        "torch214-cxx11-rocm714-x86_64-linux",
        "torch215-cxx11-rocm100-x86_64-linux",
        "rocwmma-2.2",
    ):
        assert "not exercised" in lines[name]
