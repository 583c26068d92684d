"""The host is not an input."""

import socket

import pytest
from harness import PLAIN, kernel, returning, write_program


@pytest.mark.usefixtures("runner")
def test_a_host_header_is_unreachable(project, tmp_path):
    header = tmp_path / "host/secret.h"
    header.parent.mkdir()
    header.write_text("")
    for spelling in (header, "secret.h"):
        table = kernel("k", "cpu", ["k.cpp"], cxx_flags=[f"-I{header.parent}"])
        project.library(table, {"k.cpp": f'#include "{spelling}"\n'})
        error = project.fail("build", "--variant", PLAIN, env={"CPATH": header.parent})
        assert "secret.h: No such file" in error


@pytest.mark.usefixtures("runner")
def test_an_unlisted_project_header_is_unreachable_and_named(project):
    files = {"k.cpp": '#include "inc/unlisted.h"\n', "inc/unlisted.h": ""}
    project.library(kernel("k", "cpu", ["k.cpp"], include=["."]), files)
    error = project.fail("build", "--variant", PLAIN)
    assert "'inc/unlisted.h' is in the project but not listed in build.toml" in error


def test_the_sandbox_has_no_network_and_no_variables(project, runner):
    project.library(kernel("k", "cpu", ["k.cpp"]), {"k.cpp": ""})
    shell = ["shell", "--variant", PLAIN, "--", "bash", "-c"]
    assert "secret" not in project.kbuild(*shell, "env", env={"TOKEN": "secret"}).stdout
    with socket.create_server(("127.0.0.1", 0)) as listener:
        error = project.fail(*shell, f"echo > /dev/tcp/127.0.0.1/{listener.getsockname()[1]}")
    assert {"bubblewrap": "Connection refused", "seccomp": "Permission denied"}[runner] in error
    assert "Read-only file system" in project.fail(*shell, "touch /opt/kbuild/gcc/x")


@pytest.mark.usefixtures("runner")
def test_a_compile_cannot_write_to_its_sources(project):
    table = kernel("k", "cpu", ["k.cpp"], cxx_flags=["-MD", "-MF/project/src/k.cpp"])
    project.library(table, {"k.cpp": returning(1)})
    assert "Read-only file system" in project.fail("build", "--variant", PLAIN)


@pytest.mark.parametrize(
    ("complaint", "remedy"),
    [
        ("setting up uid map: Permission denied", "apparmor_restrict_unprivileged_userns=0"),
        ("No permissions to create new namespace", "seccomp=unconfined"),
    ],
)
def test_forbidden_namespaces_are_explained_before_any_download(
    project, tmp_path, complaint, remedy
):
    write_program(tmp_path / "bin/bwrap", f"echo 'bwrap: {complaint}' >&2; exit 1")
    env = {"PATH": tmp_path / "bin", "KBUILD_HOME": tmp_path / "empty"}
    env["KBUILD_RUNNER"] = "bubblewrap"
    project.library(kernel("k", "cpu", ["k.cpp"]), {"k.cpp": ""})
    error = project.fail("build", "--variant", PLAIN, env=env)
    assert complaint in error and remedy in error and "--runner auto" in error
    assert not (tmp_path / "empty").exists()
    checks = project.json("doctor", env=env, status=1)["checks"]
    assert [check["name"] for check in checks if not check["ok"]] == ["sandbox"]
