"""`doctor` passes where a build would, and fails where it would not."""

import contextlib
import hashlib
import http.server
import json
import os
import socket

import pytest
from harness import (
    PLAIN,
    dependency,
    kernel,
    returning,
    snapshot,
    tar_of,
    wrapped_sandbox,
)
from servers import web_server

SELECTED = ("--variant", PLAIN)
CHECKS = ["sandbox", "micromamba", "store", "cache", "toolchains", "compile"]
ARCHIVE = tar_of({"include/extra.h": ""})


@pytest.fixture
def user(project, server, tmp_path):
    """Each source of packages is `server`."""
    (tmp_path / "condarc.yaml").write_text(f"channel_alias: {server.url}\n")
    project.env |= {
        "CONDARC": tmp_path / "condarc.yaml",
        "KBUILD_DEBIAN_MIRROR": server.url,
        "KBUILD_DEBIAN_SNAPSHOT": server.url,
        "PIP_CONFIG_FILE": os.devnull,
        "PIP_INDEX_URL": server.url,
        "PIP_EXTRA_INDEX_URL": None,
        "PIP_FIND_LINKS": None,
        # Without apt, no other mirror of Debian is known.
        "PATH": tmp_path / "no-programs",
    }
    return project


def with_library(project, settings=""):
    return project.library(
        kernel("k", "cpu", ["k.cpp"]), {"k.cpp": returning(1), "kbuild.toml": settings}
    )


def only_failure(report):
    (failed,) = [check for check in report["checks"] if not check["ok"]]
    assert not report["ok"]
    return failed


def keep_layers(project, layers, names):
    for name, root in layers.items():
        if name not in names:
            (project.env["KBUILD_HOME"] / "v1/layers" / root.parent.name).unlink()


def test_it_compiles_each_time_and_leaves_nothing(user, server, tmp_path):
    home, calls = user.env["KBUILD_HOME"], tmp_path / "calls"
    env = wrapped_sandbox(tmp_path, f'echo "$*" >> {calls}')
    before = snapshot(with_library(user).path)
    for _ in range(2):
        calls.write_text("")
        report = user.json("doctor", *SELECTED, env=env)
        assert "line.cpp.o -c" in calls.read_text()
    assert (report["ok"], report["not_run"], server.requests) == (True, [], [])
    assert [check["name"] for check in report["checks"]] == CHECKS
    assert snapshot(user.path) == before
    files = [x for folder, _, names in os.walk(home) for x in names if not folder.endswith("locks")]
    assert files == []


def test_a_compiler_that_fails(user, tmp_path):
    env = wrapped_sandbox(tmp_path, 'case "$*" in *line.cpp*) echo injected fault; exit 1;; esac')
    failed = only_failure(with_library(user).json("doctor", *SELECTED, env=env, status=1))
    assert (failed["name"], "injected fault" in failed["detail"]) == ("compile", True)


def test_what_needs_a_failed_check_is_not_run(user, tmp_path):
    (tmp_path / "file").touch()
    env = {"KBUILD_HOME": tmp_path / "file/home", "KBUILD_CACHE_DIR": tmp_path / "cache"}
    report = user.json("doctor", env=env, status=1)
    assert only_failure(report)["name"] == "store"
    assert report["not_run"] == [
        {"name": "toolchains", "needs": ["store"]},
        {"name": "compile", "needs": ["toolchains"]},
    ]
    rows = user.kbuild("doctor", env=env, status=1).stdout.splitlines()
    assert [row.split()[:3] for row in rows[-2:]] == [["not", "run", x] for x in CHECKS[-2:]]


def test_an_empty_store_without_sources(user, tmp_path):
    report = user.json("doctor", env={"KBUILD_HOME": tmp_path / "empty"}, status=1)
    failed = only_failure(report)
    assert "cannot download from Debian, conda-forge" in failed["detail"]
    assert "kbuild toolchain import" in failed["hint"]
    assert [check["name"] for check in report["not_run"]] == ["compile"]


def test_a_closed_network_passes_with_what_was_carried_in(user, layers):
    """CUDA 12.6 comes with another GCC than the CPU's toolchain has."""
    keep_layers(user, layers, {"base", "gcc-13", "manylinux-gcc-13", "cuda-12.6"})
    result = user.kbuild("doctor", "--offline")
    assert "built one line for library-cu126" in result.stdout
    assert "warning: --offline is set, but the store lacks" in result.stderr
    failed = only_failure(user.json("doctor", "--offline", *SELECTED, status=1))
    assert "lacks gcc-14" in failed["detail"]


def test_its_own_toolchain_does_not_pass_for_torch_s(user, layers):
    keep_layers(user, layers, {"base", "gcc-14", "manylinux-gcc-14"})
    assert only_failure(user.json("doctor", "--offline", status=1))["name"] == "toolchains"


def test_a_wheel_is_asked_for_but_not_fetched(user):
    with_library(user).kbuild("lock", *SELECTED)
    name = "x-1-py3-none-any.whl"
    lock = json.loads((user.path / "kbuild.lock").read_text())
    pin = {"source": "wheel", "name": "x", "version": "1", "file": name, "build": "py3-none-any"}
    lock["layers"]["cuda-13.0"] = [{**pin, "sha256": 64 * "0"}]
    user.write({"kbuild.lock": json.dumps(lock)})
    user.library(kernel("k", "cuda", ["k.cpp"]), {})
    selected = ("--variant", "library-cu130-x86_64-linux", "--timeout=300")
    assert "from PyPI" in only_failure(user.json("doctor", *selected, status=1))["detail"]
    with endless_wheel(name) as url:
        assert user.json("doctor", *selected, env={"PIP_INDEX_URL": url})["ok"]


@contextlib.contextmanager
def endless_wheel(name):
    """An index whose one wheel starts to come, and never ends."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            is_wheel = self.path.endswith(name)
            body = bytes(3_000_000) if is_wheel else f'<a href="/{name}">{name}</a>'.encode()
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.send_header("Content-Length", str(len(body) * (2 if is_wheel else 1)))
            self.end_headers()
            with contextlib.suppress(ConnectionError):
                self.wfile.write(body)
                self.rfile.read(is_wheel)

        def log_message(self, *_):
            pass

    with web_server(Handler) as index:
        yield index.url


def test_a_dependency_through_a_mirror_by_hash(user, server, tmp_path):
    with_library(user, dependency(f"{server.url}/gone.tar?token=hunter2secret", ARCHIVE))
    result = user.kbuild("doctor", *SELECTED, status=1)
    assert "status 404" in result.stdout and "hunter2secret" not in result.stdout + result.stderr
    (tmp_path / "mirror/sha256").mkdir(parents=True)
    (tmp_path / "mirror/sha256" / hashlib.sha256(ARCHIVE).hexdigest()).write_bytes(ARCHIVE)
    assert user.json("doctor", *SELECTED, env={"KBUILD_MIRROR": tmp_path / "mirror"})["ok"]
    assert "lacks extra" in user.fail("build", *SELECTED, "--offline")


def test_a_git_dependency(project, git_server):
    repository, url = git_server
    commit = repository.write({"extra.h": ""}).commit()
    table = f'[dependency.extra]\ngit = "{url}"\ncommit = "{commit}"\n'
    assert with_library(project, table).json("doctor", *SELECTED)["ok"]
    with_library(project, table.replace("/lib", "/gone"))
    assert only_failure(project.json("doctor", *SELECTED, status=1))["name"] == "toolchains"


def test_a_silent_server_is_given_up(user):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        with_library(user, dependency(f"http://127.0.0.1:{silent.getsockname()[1]}/x", ARCHIVE))
        failed = only_failure(user.json("doctor", *SELECTED, "--timeout=1", status=1))
    assert "extra did not come within 1 s" in failed["detail"]
