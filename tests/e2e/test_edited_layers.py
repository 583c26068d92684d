"""Layers are read-only, and an edited one reaches no build, `verify` or cache."""

import hashlib
import json
import os
import shutil
import stat
from pathlib import Path

import pytest
from harness import (
    BWRAP,
    KBUILD,
    PLAIN,
    ROCM,
    ROOT,
    kernel,
    returning,
    run,
    serve_dependency,
    snapshot,
    tar_of,
    wrapped_sandbox,
)

BUILD = ("build", "--variant", PLAIN)
EDITED = "the store's layer extra is not as kbuild stored it"
HEADER = """
#if __has_include("tuned.h")
#include "tuned.h"
#else
#define EXTRA 5
#endif
"""
FILES = {"include/extra.h": HEADER, "include/other.h": "", "include/libextra.so.1": ""}


@pytest.fixture
def user(project, server):
    """Only its layer `extra` is its own. The others are links to the user's store."""
    settings = serve_dependency(server, tar_of(FILES))
    files = {"k.cpp": returning("EXTRA + 0", "#include <extra.h>"), "kbuild.toml": settings}
    project.library(kernel("k", "cpu", ["k.cpp"]), files)
    layers = project.json("toolchain", "fetch", "--variant", PLAIN, umask=0)["layers"]
    (project.root,) = (Path(layer["path"]) for layer in layers if layer["name"] == "extra")
    project.header = project.root / "include/extra.h"
    return project


def rewrite(path, text):
    """Leaves the mode and the modification time as they were."""
    before = path.stat()
    path.chmod(0o644)
    path.write_text(text)
    path.chmod(before.st_mode)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def repair(project):
    """Keeps the linked layers from being hashed."""
    layers = project.env["KBUILD_HOME"] / "v1/layers"
    links = {path: path.readlink() for path in layers.iterdir() if path.is_symlink()}
    for path in links:
        path.unlink()
    assert project.json("store", "verify", "--repair")["damaged"]
    for path, target in links.items():
        path.symlink_to(target)


def too_open(folder):
    return [
        path
        for path in (folder, *folder.rglob("*"))
        if not path.is_symlink() and path.stat().st_mode & (0o022 if path.is_dir() else 0o222)
    ]


def as_release_0_8_left_it(folder, **fields):
    record = json.loads((folder / "record").read_text().partition("\n")[2]) | fields
    record.pop("format", None)
    body = json.dumps(record)
    digest = hashlib.sha256(body.encode()).hexdigest()
    rewrite(folder / "record", f"kbuild-record 1 {digest}\n{body}")
    (folder / "seal-1").unlink()
    for path in (folder, *folder.rglob("*")):
        if not path.is_symlink():
            path.chmod(path.stat().st_mode | 0o222)


def test_layers_are_read_only_whatever_the_umask(user, layers):
    assert too_open(user.root.parent) == []
    assert too_open(layers["gcc-14"]) == []
    assert os.access(layers["gcc-14"] / "bin/x86_64-conda-linux-gnu-g++", os.X_OK)
    assert user.root.stat().st_mode & stat.S_IWUSR, "its owner could not delete the store"


@pytest.mark.parametrize("edit", ["in place", "added", "removed", "linked"])
def test_an_edit_reaches_no_build_verify_or_cache(user, tmp_path, edit):
    user.env["KBUILD_REMOTE_CACHE"] = tmp_path / "remote"
    user.build(PLAIN)
    changed = user.header
    if edit == "in place":
        rewrite(changed, HEADER.replace("5", "6"))
    elif edit == "added":
        changed = changed.with_name("tuned.h")
        changed.write_text("#define EXTRA 6\n")
    elif edit == "removed":
        changed.with_name("other.h").unlink()
        changed = user.root.parent
    else:
        changed.unlink()
        changed.symlink_to("other.h")

    assert user.build(PLAIN)["compiles"]["run"] == 0 and user.answer() == 5
    assert EDITED in user.fail("verify")
    assert EDITED in user.fail("check")
    user.edit("k.cpp", "+ 0", "+ 10")
    error = user.fail(*BUILD)
    assert EDITED in error and str(changed) in error and "store verify --repair" in error
    repair(user)
    assert user.build(PLAIN)["compiles"]["run"] == 1 and user.answer() == 15


def test_a_build_that_compiles_nothing_checks_what_the_audit_reads(user):
    user.build(PLAIN)
    rewrite(user.root / "include/libextra.so.1", "other")
    assert EDITED in user.fail(*BUILD)


@pytest.mark.usefixtures("runner")
@pytest.mark.parametrize("edit", ["in place", "added"])
def test_an_edit_that_lasts_only_for_one_compile(user, tmp_path, edit):
    """The sandbox of the compile makes it first, and undoes it afterwards."""
    target = user.header if edit == "in place" else user.header.with_name("tuned.h")
    undo = f"cat {tmp_path}/kept >{target}" if edit == "in place" else f"rm {target}"
    shutil.copy(user.header, tmp_path / "kept")
    change = f"chmod -f u+w {target}; echo '#define EXTRA 6' >{target}"
    around = f'case "$*" in *" -c "*k.cpp*) {change}; (sandbox "$@") && {undo}; exit;; esac'
    env = wrapped_sandbox(tmp_path, around)
    assert "were changed while a command used them" in user.fail(*BUILD, env=env)
    user.build(PLAIN)
    assert user.answer() == 5


@pytest.mark.needs_namespaces
def test_a_copied_or_read_only_store_is_hashed_and_used(user, server, tmp_path):
    folder = user.root.parent
    shutil.copytree(folder, tmp_path / "copy")
    shutil.rmtree(folder)
    (tmp_path / "copy").rename(folder)
    read_only = (BWRAP, "--dev-bind", "/", "/", "--ro-bind", folder, folder)
    run(*read_only, KBUILD, *BUILD, env=user.env, cwd=user.path)
    assert user.answer() == 5 and server.requests == ["/extra.tar"]
    rewrite(user.header, "#define EXTRA 6\n")
    refused = run(*read_only, KBUILD, *BUILD, "--no-cache", env=user.env, cwd=user.path, status=1)
    assert EDITED in refused.stderr


@pytest.mark.usefixtures("runner")
def test_bytecode_in_a_layer_is_never_seen(user):
    (user.root / "include/__pycache__").mkdir()
    (user.root / "include/__pycache__/x.pyc").write_text("")
    probe = '#if __has_include("__pycache__/x.pyc")\n#error\n#endif'
    user.write({"k.cpp": returning(1, probe)}).build(PLAIN)


def test_an_earlier_store_is_closed_and_hashed_but_not_fetched(user, server):
    folder = user.root.parent
    as_release_0_8_left_it(folder)
    unused = shutil.copytree(folder, folder.with_name(64 * "0"))
    user.build(PLAIN, "--offline")
    assert user.answer() == 5
    assert too_open(user.root) == too_open(unused) == []


def test_an_earlier_store_that_was_edited_and_the_results_in_it(project):
    release = ROOT / "tests/releases/0.1.0"
    shutil.copytree(release / "project", project.path, dirs_exist_ok=True)
    shutil.copytree(release / "store", project.env["KBUILD_HOME"], dirs_exist_ok=True)
    (header,) = project.env["KBUILD_HOME"].glob("v1/layers/*/root/include/extra.h")
    text = header.read_text()
    header.write_text(text.replace("5", "6"))
    assert EDITED in project.fail(*BUILD, "--offline")
    rewrite(header, text)
    assert project.build(PLAIN, "--offline")["compiles"]["cached"] == 0
    assert project.answer() == 5


def test_what_an_earlier_release_prepared_goes_with_its_edited_base(user):
    extra = user.root.parent
    base, later = (
        shutil.copytree(extra, extra.with_name(64 * digit), symlinks=True) for digit in "01"
    )
    as_release_0_8_left_it(extra)
    as_release_0_8_left_it(base, name="base")
    rewrite(base / "root/include/extra.h", "edited")
    repair(user)
    assert [folder.exists() for folder in (base, extra, later)] == [False, False, True]


def test_an_earlier_dependency_is_fetched_again_if_it_lacks_what_it_links_to(user, server):
    archive = tar_of(
        {**FILES, "config/t.h": "#define EXTRA 7\n"}, {"include/tuned.h": "../config/t.h"}
    )
    user.write({"kbuild.toml": serve_dependency(server, archive)}).build(PLAIN)
    (target,) = user.env["KBUILD_HOME"].glob("v1/layers/*/root/config")
    # Without that folder, its files are those of this archive, which gives the record.
    shutil.rmtree(target)
    lacking = tar_of(FILES, {"include/tuned.h": "../config/t.h"})
    user.write({"kbuild.toml": serve_dependency(server, lacking)}).build(PLAIN)
    (other,) = set(user.env["KBUILD_HOME"].glob("v1/layers/*/root/include/tuned.h")) - {
        target.with_name("include") / "tuned.h"
    }
    rewrite(target.parents[1] / "record", (other.parents[2] / "record").read_text())
    as_release_0_8_left_it(target.parents[1])

    user.write({"kbuild.toml": serve_dependency(server, archive)}).build(PLAIN, "--no-cache")
    assert user.answer() == 7


def test_a_layer_that_an_earlier_release_derived_is_derived_again(project, layers):
    """Here it is whole by its own record, but holds other files than its sources give."""
    derived = project.env["KBUILD_HOME"] / "v1/layers" / layers["torch-2.9-rocm"].parent.name
    derived.unlink()
    shutil.copytree(layers["manylinux-gcc-14"].parent, derived, symlinks=True)
    as_release_0_8_left_it(derived)
    project.kbuild("toolchain", "fetch", "--variant", ROCM, "--offline")
    part = "include/c10/hip"
    assert snapshot(derived / "root" / part) == snapshot(layers["torch-2.9-rocm"] / part) != {}


@pytest.mark.parametrize("pattern", ["*", "*/"])
def test_a_change_of_modes_is_undone(user, pattern):
    for path in user.root.rglob(pattern):
        path.chmod(0o777)
    user.build(PLAIN)
    assert user.answer() == 5
    assert not too_open(user.root.parent) and not user.header.stat().st_mode & 0o111
