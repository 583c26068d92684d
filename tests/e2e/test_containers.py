"""The program and the entry scripts on hosts that containers give."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from harness import (
    KBUILD,
    PLAIN,
    ROOT,
    Gate,
    Project,
    environment_with,
    kernel,
    returning,
    run,
    serve_dependency,
    tar_of,
    wait_until,
    write_program,
)
from hosts import (
    AS_PROCESS_1,
    IGNORING_SIGCHLD,
    NO_STORE_SETTINGS,
    as_nameless_user,
    has_ended,
    with_mount,
    with_overlay,
)

BUILD = ("build", "--variant", PLAIN)


@pytest.fixture
def library(project):
    files = {"k.cpp": returning("N", '#include "n.h"'), "n.h": "#define N 1\n"}
    return project.library(kernel("k", "cpu", ["k.cpp", "n.h"]), files)


def kbuild_on(host, project, *arguments, env=None, **options):
    env = {**project.env, **(env or {})}
    return run(*host, KBUILD, *arguments, env=env, cwd=project.path, **options)


def start_on(host, project, *arguments, env=None):
    env = environment_with({**project.env, **(env or {})})
    argv = [*host, KBUILD, *arguments]
    return subprocess.Popen(argv, env=env, cwd=project.path, start_new_session=True)


def children_of(process):
    lists = Path(f"/proc/{process}/task").glob("*/children")
    return [int(word) for one in lists for word in one.read_text().split()]


def test_an_ignored_sigchld_hides_no_status(library):
    kbuild_on(IGNORING_SIGCHLD, library, *BUILD)
    assert library.answer() == 1
    library.edit("n.h", "1", "typo")
    assert "typo" in kbuild_on(IGNORING_SIGCHLD, library, *BUILD, status=1).stderr


def test_a_kill_ends_the_command_that_watch_runs(library, tmp_path):
    noted = tmp_path / "process"
    command = ["sh", "-c", 'echo $$ > "$0.new"; mv "$0.new" "$0"; exec sleep 1000', noted]
    with start_on([], library, "watch", "--variant", PLAIN, "--", *command) as job:
        try:
            wait_until(noted.exists, job)
        finally:
            job.kill()
    wait_until(lambda: has_ended(int(noted.read_text())))


@pytest.mark.needs_namespaces
def test_process_1_reaps_orphans_and_stops_in_good_order(library, tmp_path):
    assert (
        "unknown runner" in kbuild_on(AS_PROCESS_1, library, *BUILD, "--runner=x", status=2).stderr
    )
    for send in (os.kill, lambda process, number: os.killpg(os.getpgid(process), number)):
        gate = Gate(tmp_path, "k.cpp")
        gate.reached.unlink(missing_ok=True)
        orphan = tmp_path / "orphan"
        # The entry of a process that has ended stays in /proc until it is reaped.
        leave = f"(sleep 0.1 & echo $! > {orphan}); until [ ! -e /proc/$(cat {orphan}) ]"
        write_program(
            tmp_path / "leaving/bwrap",
            f'{leave}; do sleep 0.02; done\nexec {tmp_path}/gate/bwrap "$@"',
        )
        env = {"PATH": f"{tmp_path}/leaving:{os.environ['PATH']}"}
        # unshare would die of a signal to its group, and take the namespace with it.
        with start_on([*AS_PROCESS_1, "setsid"], library, *BUILD, "-j1", env=env) as job:
            try:
                gate.wait_for(job)
                send(*children_of(job.pid), signal.SIGTERM)
                assert job.wait() == 128 + signal.SIGTERM
            finally:
                job.kill()
        assert not list((tmp_path / "home/v1/tmp").iterdir())


@pytest.mark.needs_namespaces
@pytest.mark.parametrize("home", [None, "/", "/nonexistent"])
def test_a_user_with_no_name_and_no_home_gets_a_private_store(project, tmp_path, home):
    project.example("softcap-triton")
    host = as_nameless_user(project.path, var_tmp=tmp_path / "var-tmp")
    env = {**NO_STORE_SETTINGS, "HOME": home}
    first = kbuild_on(host, project, "store", "gc", env=env).stderr
    assert "so the store is /var/tmp/kbuild-54321; set KBUILD_HOME" in first
    store = tmp_path / "var-tmp/kbuild-54321"
    assert store.stat().st_mode & 0o777 == 0o700 and (store / "v1/tmp").is_dir()
    assert "warning" not in kbuild_on(host, project, "store", "gc", env=env).stderr

    # Others could put a compiler there.
    store.chmod(0o777)
    assert "set KBUILD_HOME" in kbuild_on(host, project, "store", "gc", env=env, status=1).stderr
    kbuild_on(host, project, "list-variants", env=env)


@pytest.mark.needs_namespaces
def test_a_read_only_home_lends_its_toolchains(library, tmp_path):
    (tmp_path / "user/.cache").mkdir(parents=True)
    (tmp_path / "home").rename(tmp_path / "user/.cache/kbuild")
    host = as_nameless_user(library.path, var_tmp=tmp_path / "var-tmp")
    env = {**NO_STORE_SETTINGS, "HOME": tmp_path / "user"}
    kbuild_on(host, library, *BUILD, "--offline", env=env)
    assert library.answer() == 1


@pytest.mark.needs_namespaces
def test_a_noexec_store_is_avoided_or_named(library, tmp_path):
    host = with_mount(tmp_path / "user", "tmpfs", "noexec")
    error = kbuild_on(
        host, library, *BUILD, env={"KBUILD_HOME": tmp_path / "user"}, status=1
    ).stderr
    assert "is mounted noexec\nhint: set KBUILD_HOME" in error

    env = {**NO_STORE_SETTINGS, "HOME": tmp_path / "user", "TMPDIR": tmp_path}
    host += as_nameless_user(tmp_path, var_tmp=tmp_path / "var-tmp")
    said = kbuild_on(host, library, "store", "gc", env=env).stderr
    assert f"is mounted noexec, so the store is {tmp_path}/kbuild-54321" in said


@pytest.mark.needs_namespaces
def test_a_variant_on_a_noexec_mount_is_named(library, tmp_path):
    host = with_mount(tmp_path / "out", "tmpfs", "noexec")
    test = ("test", "--variant", PLAIN, "--out", tmp_path / "out", "--for-python", sys.executable)
    assert "is mounted noexec\nhint: give --out" in kbuild_on(host, library, *test, status=1).stderr


@pytest.mark.needs_namespaces
def test_the_project_the_store_and_the_cache_may_be_on_three_file_systems(library, tmp_path):
    host = with_mount(tmp_path / "home/v1/tmp", "tmpfs", "rw")
    host += with_mount(tmp_path / "cache", "tmpfs", "noexec")
    host += with_mount(tmp_path / "tmp", "tmpfs", "noexec,size=4k")
    env = {"KBUILD_CACHE_DIR": tmp_path / "cache", "TMPDIR": tmp_path / "tmp"}
    kbuild_on(host, library, *BUILD, env=env)
    assert library.answer() == 1


@pytest.mark.needs_namespaces
def test_what_an_image_holds_is_replaced_on_overlayfs(library, server, tmp_path):
    library.write({"kbuild.toml": serve_dependency(server, tar_of({"include/x.h": ""}))})
    library.build(PLAIN)
    library.write({f"build/{PLAIN}/notes/mine.txt": "kept"}).edit("n.h", "1", "2")
    earlier = library.shared_object(PLAIN).read_bytes()
    host = with_overlay(library.path) + with_overlay(tmp_path / "home")

    def on_overlay(*argv):
        return run(*host, "env", "-C", library.path, *argv, env=library.env).stdout

    on_overlay(KBUILD, *BUILD)
    load = "import ctypes, glob; print(ctypes.CDLL(*glob.glob('build/*/*.so')).answer())"
    assert on_overlay(sys.executable, "-c", load) == "2\n"
    assert on_overlay("cat", f"build/{PLAIN}/notes/mine.txt") == "kept"
    assert library.shared_object(PLAIN).read_bytes() == earlier

    # The other layers are links to ones that other tests may be using.
    (own,) = (one for one in (tmp_path / "home/v1/layers").iterdir() if not one.is_symlink())
    on_overlay(KBUILD, "store", "gc", "--max-size=1K")
    assert own.name not in on_overlay("ls", own.parent)


@pytest.mark.needs_namespaces
def test_micromamba_reads_the_home_and_writes_nothing_there(project, server, tmp_path):
    export = ("toolchain", "export", "--layer=nvtx-12.8", "--out=exported")
    user = tmp_path / "user"
    settings = {".conda/.condarc": f"mirrored_channels: {{conda-forge: [{server.url}/cf]}}\n"}
    Project(user, {}).write(settings)
    assert "404" in project.fail(*export, env={"HOME": user, "XDG_CACHE_HOME": None})
    assert any(path.startswith("/cf/") for path in server.requests)
    assert [path.name for path in user.rglob("*")] == [".conda", ".condarc"]

    host = as_nameless_user(project.path, tmp_path / "home", var_tmp=tmp_path / "var-tmp")
    assert "fetching nvtx-12.8" in kbuild_on(host, project, *export, env={"HOME": None}).stderr


@pytest.mark.needs_namespaces
def test_the_entry_scripts_need_no_home_and_no_sigchld(tmp_path):
    checkout = tmp_path / "checkout"
    (checkout / "ci").mkdir(parents=True)
    shutil.copy(ROOT / "ci/environment.sh", checkout / "ci")
    show = 'mktemp >/dev/null; mkdir "$1"; grep SigIgn /proc/self/status'
    (checkout / "script").write_text(
        f"set -euo pipefail\nsource {checkout}/ci/environment.sh\nmake() {{ {show}; }}\n"
        'install_once "$(prefix_for "$1" /dev/null)" make "$(prefix_for "$1" /dev/null)"\n'
    )
    host = as_nameless_user(checkout, var_tmp=tmp_path / "var-tmp") + IGNORING_SIGCHLD
    argv = [*host, shutil.which("bash"), checkout / "script", "tool"]
    env = {**NO_STORE_SETTINGS, "HOME": None, "KBUILD_DEV_HOME": None}
    ignored = int(run(*argv, env=env).stderr.split()[-1], 16)
    assert not ignored & 1 << signal.SIGCHLD - 1
    assert len(list(checkout.glob("build/dev/tool-*/.complete"))) == 1
    refused = run(*argv, env={**env, "KBUILD_DEV_HOME": tmp_path}, status=1)
    assert "set KBUILD_DEV_HOME" in refused.stderr
