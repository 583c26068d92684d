"""After a kill, a full disk or a cut record, the tree is whole and the next build is right."""

import re
import shutil
import signal
import subprocess

import pytest
from harness import (
    KBUILD,
    PLAIN,
    environment_with,
    kernel,
    returning,
    serve_dependency,
    snapshot,
    tar_of,
)

BUILD = ("build", "--variant", PLAIN, "--remote-cache=../remote")
PACKAGE = ("package", "--out=../dist", "--archives", "--overwrite")


@pytest.fixture(scope="module")
def shim(build_shim):
    return build_shim("fault_shim.cpp")


class Trial:
    """One command, run again and again from the same files."""

    def __init__(self, project, shim, command):
        self.project, self.shim, self.command = project, shim, command
        self.folder = project.path.parent
        self.saved = self.folder.with_name("saved")
        shutil.copytree(self.folder, self.saved, symlinks=True)

    def run(self, **variables):
        shutil.rmtree(self.folder)
        shutil.copytree(self.saved, self.folder, symlinks=True)
        env = environment_with({**self.project.env, "LD_PRELOAD": self.shim, **variables})
        argv = [KBUILD, *self.command]
        return subprocess.run(argv, env=env, cwd=self.project.path, capture_output=True, text=True)

    def steps(self):
        """Runs it with no fault. Steps that differ only in a hash or a random name are one."""
        log = self.folder.with_name("steps")
        assert self.run(FAULT_LOG=log).returncode == 0
        varying = r"(?<![0-9a-z])([0-9a-f]{16,}|(?<=/)[0-9a-f]{2}(?=/))"
        return sorted(set(re.sub(varying, "*", log.read_text()).splitlines()))


def visible(folder):
    return {name: data for name, data in snapshot(folder).items() if ".kbuild-" not in name}


def each_fault(trial, kind, result_folder, expected_steps):
    """Yields after each fault, and then checks that the command, run again, mends all."""
    before = visible(result_folder)
    steps = trial.steps()
    after, project_after = snapshot(result_folder), snapshot(trial.project.path)
    assert before != after
    assert all(any(word in step for step in steps) for word in expected_steps), steps
    print(f"{len(steps)} steps")
    for step in steps:
        result = trial.run(FAULT_STEP=step, FAULT_KIND=kind)
        if kind == "kill":
            assert result.returncode == -signal.SIGKILL, step
        else:
            assert result.returncode in (0, 1) and "No space left" in result.stderr, (
                step + result.stderr
            )
        yield step, before, after
        trial.project.kbuild(*trial.command)
        assert snapshot(result_folder) == after, step
        assert snapshot(trial.project.path) == project_after, step


@pytest.mark.parametrize("kind", ["kill", "full"])
def test_a_build_fails_at_each_step(make_project, tmp_path, server, shim, kind):
    project = make_project(tmp_path / "trial")
    project.library(kernel("k", "cpu", ["k.cpp"]), {"k.cpp": returning(1)}).kbuild(*BUILD)
    (project.path / "kbuild.lock").unlink()
    settings = serve_dependency(server, tar_of({"include/extra.h": "#define EXTRA 2\n"}))
    project.write({"k.cpp": returning("EXTRA", "#include <extra.h>"), "kbuild.toml": settings})
    expected = ("extra.archive", "extra.h", "/layers/", "/blobs/", "/results/", "kbuild.lock")
    expected += ("/cas/", f"swap build/{PLAIN}")
    tree = project.path / "build"
    for step, before, after in each_fault(Trial(project, shim, BUILD), kind, tree, expected):
        assert visible(tree) in (before, after), step


@pytest.mark.parametrize("kind", ["kill", "full"])
def test_packaging_fails_at_each_step(make_project, tmp_path, shim, kind):
    project = make_project(tmp_path / "trial")
    project.library(kernel("k", "cpu", ["k.cpp"]), {"k.cpp": returning(1)}).build(PLAIN)
    project.kbuild(*PACKAGE)
    project.write({"k.cpp": returning(2)}).build(PLAIN)
    dist = tmp_path / "trial/dist"
    trial = Trial(project, shim, PACKAGE)
    for step, before, after in each_fault(trial, kind, dist, ("kbuild-package.json", ".tar.gz")):
        found = visible(dist)
        assert all(data in (before[name], after[name]) for name, data in found.items()), step
        trees = [{k: v for k, v in x.items() if "/v1/" in k} for x in (found, before, after)]
        assert trees[0] and trees[0] in trees[1:], step


def test_each_stored_file_cut_short(make_project, tmp_path, server):
    """The unit tests cut each format at every length."""
    project = make_project(tmp_path / "trial")
    settings = serve_dependency(server, tar_of({"include/extra.h": "#define EXTRA 2\n"}))
    files = {"k.cpp": returning("EXTRA", "#include <extra.h>"), "kbuild.toml": settings}
    project.library(kernel("k", "cpu", ["k.cpp"]), files).kbuild(*BUILD)
    tree, home = project.tree(), project.env["KBUILD_HOME"]
    own_layers = [path for path in home.glob("v1/layers/*") if not path.is_symlink()]
    stored = [*home.glob("v1/builds/*"), *(path / "record" for path in own_layers)]
    stored += [path / "seal-1" for path in own_layers]
    stored += [
        path for path in (home / "cache").rglob("*") if path.is_file() and path.stat().st_size
    ]
    print(f"{len(stored)} files")
    assert len(stored) >= 13
    for path in stored:
        data = path.read_bytes()
        for length in (0, len(data) // 2):
            path.chmod(0o644)
            path.write_bytes(data[:length])
            project.build(PLAIN)
            assert project.tree() == tree, path
        project.kbuild("store", "info")
        path.chmod(0o644)
        path.write_bytes(data)
