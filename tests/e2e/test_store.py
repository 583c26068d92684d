"""Upkeep of the store, builds that share it, and what earlier releases left in it."""

import contextlib
import os
import shutil
import signal
from pathlib import Path

import pytest
from harness import PLAIN, ROOT, Gate, kernel, returning, serve_dependency, tar_of, wait_until

HEADERS = tar_of({"include/extra.h": "#define EXTRA 5\n"})


def with_dependency(project, server, value=0):
    files = {"k.cpp": returning(f"EXTRA + {value}", "#include <extra.h>")}
    files["kbuild.toml"] = serve_dependency(server, HEADERS)
    return project.library(kernel("k", "cpu", ["k.cpp"]), files)


def items(project):
    return {item["name"]: Path(item["path"]) for item in project.json("store", "info")["items"]}


def keep_only(project, *names):
    """The other layers are links to the user's own store."""
    for name, path in items(project).items():
        if name not in names:
            path.unlink()


def test_eight_builds_share_a_store(make_project, tmp_path, server):
    projects = [with_dependency(make_project(tmp_path, f"p{i}"), server, i) for i in range(4)]
    with contextlib.ExitStack() as stack:
        start = ("build", "--variant", PLAIN)
        builds = [stack.enter_context(project.start(*start)) for project in 2 * projects]
        errors = [build.communicate()[1] for build in builds]
    assert [build.returncode for build in builds] == 8 * [0], errors
    assert [project.answer() for project in projects] == [5, 6, 7, 8]
    assert server.requests == ["/extra.tar"]


def test_a_collection_during_a_build(project, server, tmp_path):
    with_dependency(project, server)
    gate = Gate(tmp_path, "extension.so")
    with project.start("build", "--variant", PLAIN, env=gate.env) as build:
        gate.wait_for(build)
        result = project.json("store", "gc", "--max-size=0")
        assert "extra" in result["in_use"] and result["removed"]["cache"]["entries"] == 2
        gate.open()
        assert build.wait() == 0
    assert project.answer() == 5
    project.kbuild("store", "gc", "--max-size=0")
    assert "extra" not in items(project)
    assert not any((project.env["KBUILD_HOME"] / "cache/v1/blobs").iterdir())


def test_collection_by_age_counts_from_the_last_use(project, server):
    def age_everything():
        for path in [items(project)["extra"], *(project.env["KBUILD_HOME"] / "cache").rglob("*")]:
            os.utime(path, (1e9, 1e9))

    def collect(*options):
        removed = project.json("store", "gc", *options)["removed"]
        return "extra" in [item["name"] for item in removed["items"]], removed["cache"]["entries"]

    with_dependency(project, server).build(PLAIN)
    with_dependency(project, server, 1).build(PLAIN)
    age_everything()
    assert collect("--dry-run") == (True, 5)
    project.build(PLAIN)
    assert collect("--max-age=1d") == (False, 2)
    assert project.build(PLAIN)["compiles"]["run"] == 0
    age_everything()
    assert collect() == (True, 3)


def test_the_cache_stays_within_its_limit(project, server):
    project.env["KBUILD_CACHE_SIZE"] = "120K"
    for value in range(6):
        with_dependency(project, server, value).build(PLAIN)
        assert 0 < project.json("store", "info")["cache"]["bytes"] <= 120_000
    assert project.build(PLAIN)["compiles"]["run"] == 0
    assert with_dependency(project, server, 0).build(PLAIN)["compiles"]["run"] == 1


def test_real_layers_stay_intact(project, server):
    with_dependency(project, server).build(PLAIN)
    keep_only(project, "base", "gcc-14", "manylinux-gcc-14", "extra")
    assert project.json("store", "verify") == {"ok": True, "damaged": []}


@pytest.mark.parametrize(
    "pattern",
    [
        "v1/layers/*/root/include/extra.h",
        "v1/layers/*/record",
        *(f"cache/v1/{kind}" for kind in ("blobs/*/*", "results/*/*", "reads/*/*/*", "history/*")),
    ],
)
def test_verify_finds_damage_and_repair_mends_it(make_project, tmp_path, server, pattern):
    project = with_dependency(make_project(tmp_path), server)
    project.build(PLAIN)
    tree, home = project.tree(), project.env["KBUILD_HOME"]
    links = {path: path.readlink() for path in items(project).values() if path.is_symlink()}
    keep_only(project, "extra")
    min(home.glob(pattern)).chmod(0o644)
    min(home.glob(pattern)).write_text("damaged")
    assert project.json("store", "verify", status=1)["damaged"]
    assert project.json("store", "verify", "--repair")["damaged"]
    assert project.json("store", "verify")["damaged"] == []
    for path, target in links.items():
        path.symlink_to(target)
    assert project.build(PLAIN)["cache"]["damaged"] == 0 and project.tree() == tree


@pytest.mark.usefixtures("runner")
def test_ctrl_c_ends_every_child(project, tmp_path):
    project.library(kernel("k", "cpu", ["k.cpp"]), {"k.cpp": ""})
    gate = Gate(tmp_path, "k.cpp")
    with project.start("build", "--variant", PLAIN, env=gate.env) as build:
        wait_until(lambda: gate.reached.exists() and gate.reached.read_text(), build)
        build.send_signal(signal.SIGINT)
        assert build.wait() == 130
    assert not Path("/proc", gate.reached.read_text().strip()).exists()


@pytest.mark.parametrize(
    "release", sorted((ROOT / "tests/releases").iterdir()), ids=lambda x: x.name
)
def test_what_a_release_stored_still_opens(project, release):
    shutil.copytree(release / "project", project.path, dirs_exist_ok=True)
    shutil.copytree(release / "store", project.env["KBUILD_HOME"], dirs_exist_ok=True)
    assert project.json("store", "info")["cache"]["entries"] == 3
    # Its dependency is in that store and nowhere else.
    project.build(PLAIN, "--locked", "--offline", "--timings=timings.json")
    assert project.answer() == 5
    keep_only(project, "extra")
    assert project.json("store", "verify")["damaged"] == []
