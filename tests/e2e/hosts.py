"""Commands that put the command after them on a host such as a container gives."""

import shlex
import sys
from pathlib import Path

from harness import BWRAP

IGNORING_SIGCHLD = [
    sys.executable,
    "-c",
    "import os, signal, sys\n"
    "signal.signal(signal.SIGCHLD, signal.SIG_IGN)\n"
    "os.execv(sys.argv[1], sys.argv[1:])",
]
AS_PROCESS_1 = ["unshare", "--map-root-user", "--pid", "--kill-child", "--mount-proc"]
NO_STORE_SETTINGS = {"KBUILD_HOME": None, "XDG_CACHE_HOME": None, "TMPDIR": None}


def with_mount(folder, kind, options):
    folder.mkdir(parents=True, exist_ok=True)
    mount = shlex.join(["mount", "-t", kind, "-o", options, kind, str(folder)])
    return ["unshare", "--map-root-user", "--mount", "sh", "-c", f'{mount} && exec "$@"', "sh"]


def with_overlay(folder):
    """What `folder` holds becomes an image, and the changes go to a folder beside it."""
    upper, work = folder.with_suffix(".upper"), folder.with_suffix(".work")
    for one in (upper, work):
        one.mkdir(exist_ok=True)
    options = f"lowerdir={folder},upperdir={upper},workdir={work},userxattr"
    return with_mount(folder, "overlay", options)


def as_nameless_user(*writable, var_tmp):
    """All else is read-only, /tmp included."""
    argv = [BWRAP, "--unshare-user", "--uid", "54321", "--gid", "54321", "--ro-bind", "/", "/"]
    argv += ["--dev", "/dev", "--bind", "/proc", "/proc"]
    var_tmp.mkdir(exist_ok=True)
    argv += ["--bind", var_tmp, "/var/tmp"]
    return argv + [word for folder in writable for word in ("--bind", folder, folder)]


def has_ended(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(") ")[2].startswith("Z")
    except OSError:
        return True
