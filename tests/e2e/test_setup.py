"""Without micromamba on PATH, the entry scripts fetch the pinned one and check it."""

import hashlib
import shutil

from harness import ROOT, run


def find_micromamba(tmp_path, server, pin="", **options):
    tools = tmp_path / "bin"
    tools.mkdir()
    for name in ("chmod", "curl", "dirname", "mkdir", "mv", "rm", "sha256sum", "sort", "wget"):
        if found := shutil.which(name):
            (tools / name).symlink_to(found)
    env = {
        "PATH": tools,
        "KBUILD_DEV_HOME": tmp_path / "dev",
        "KBUILD_MICROMAMBA_URL": f"{server.url}/micromamba",
    }
    script = 'set -eu; source "$0"; micromamba_sha256=${1:-$micromamba_sha256}; '
    script += 'find_micromamba; "$micromamba" --version'
    return run(
        shutil.which("bash"), "-c", script, ROOT / "ci/environment.sh", pin, env=env, **options
    )


def test_a_file_with_the_pinned_hash_is_used(tmp_path, server):
    # An installed copy has its prefix written in, so its hash stands in for the release's.
    program = ROOT / "build/libexec/kbuild/micromamba"
    shutil.copy(program, server.folder)
    pin = hashlib.sha256(program.read_bytes()).hexdigest()
    assert find_micromamba(tmp_path, server, pin).stdout == "2.9.0\n"


def test_another_file_is_refused(tmp_path, server):
    (server.folder / "micromamba").write_text("#!/bin/sh\n")
    assert "does not have the SHA-256" in find_micromamba(tmp_path, server, status=1).stderr
    assert not any(path.is_file() for path in (tmp_path / "dev").rglob("*"))
