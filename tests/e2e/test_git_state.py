"""The dirty flag, judged by git itself."""

import ctypes
import os
import random
import shutil
import struct

import pytest
from harness import GENERAL, Project, write_program

VARIANT = "torch-cpu"
SPEC = GENERAL + '[torch]\nsrc = ["inc/**"]\npyext = ["py", "bin", "txt"]\n'
PACKAGE = "torch-ext/demo"
FILES = {
    "build.toml": SPEC,
    f"{PACKAGE}/__init__.py": "",
    f"{PACKAGE}/more.py": "a = 1\nb = 2\n",
    f"{PACKAGE}/table.bin": "\0data",
    f"{PACKAGE}/words.txt": "one\ntwo\n",
    "inc/a.h": "// a\n",
    "inc/.hidden": "",
    "linked/b.h": "// b\n",
    "README.md": "notes\n",
    "docs/page.md": "",
}
INPUTS = ["build.toml", "torch-ext", "inc", "linked", ":!inc/.hidden"]
FORMATS = [(), ("--object-format=sha256",), ("--ref-format=reftable",)]
SEEDS = int(os.environ.get("KBUILD_TEST_SEEDS", "12"))


@pytest.fixture(autouse=True)
def own_git_settings(monkeypatch, tmp_path):
    settings = tmp_path / "gitconfig"
    settings.write_text('[protocol "file"]\nallow = always\n')
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(settings))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")


def committed(project, *init_options, files=FILES):
    project.write(files).git("init", "--quiet", *init_options)
    project.commit()
    return project


def built_state(project, **options):
    """The recorded state, and whether the build said that it cannot tell."""
    log = project.kbuild("build", "--variant", VARIANT, **options).stderr
    return project.metadata(VARIANT)["provenance"].get("kernel"), "cannot tell" in log


def is_dirty(project, **options):
    state, in_doubt = built_state(project, **options)
    assert not in_doubt and state["commit"] == project.git("rev-parse", "HEAD")
    return state["dirty"]


def add_submodule(project, place, *init_options):
    origin = Project(project.path.parent / "origins" / project.path.name / place, {})
    committed(origin, *init_options, files={"part.h": "// part\n"})
    project.git("submodule", "add", "--quiet", str(origin.path), place)
    project.commit()
    return Project(project.path / place, {})


def check_out_anew(project):
    for name in FILES:
        (project.path / name).unlink()
    project.git("checkout", "--", ".")


def random_checkout(chosen, top):
    """A clean checkout with some of git's features, and its submodules."""
    options = chosen.choice(FORMATS)
    top.git("init", "--quiet", *options)
    project = Project(top.path / chosen.choice(["", "kernels/é demo"]), top.env).write(FILES)
    (project.path / "inc/folder").symlink_to("../linked")
    (project.path / "inc/alias.h").symlink_to("a.h")
    top.git("lfs", "install", "--local", "--skip-repo")
    top.git("config", "filter.upper.clean", "tr a-z A-Z")
    top.git("config", "filter.upper.smudge", "tr A-Z a-z")
    top.git("config", "core.autocrlf", chosen.choice(["true", "input", "false"]))
    top.git("config", "core.filemode", chosen.choice(["true", "true", "false"]))
    attributes = ["*.bin filter=lfs -text", "*.txt filter=upper", "*.py text eol=crlf", "*.h ident"]
    project.write({".gitattributes": "\n".join(chosen.sample(attributes, chosen.randrange(5)))})
    top.git("add", "--all")
    top.git("commit", "--quiet", "--message=first")
    if chosen.random() < 0.3:
        linked = top.path.with_name("linked-tree")
        top.git("worktree", "add", "--quiet", str(linked))
        project = Project(linked / project.path.relative_to(top.path), top.env)
    check_out_anew(project)
    submodules = []
    if chosen.random() < 0.6:
        outer = project.path / "inc/sub"
        origin = Project(top.path.with_name("origin"), {})
        add_submodule(committed(origin, *options, files={"part.h": ""}), "deep", *options)
        for place in ("inc/sub", "unused"):
            project.git("submodule", "add", "--quiet", str(origin.path), place)
        project.git("commit", "--quiet", "--message=submodules")
        project.git("submodule", "update", "--quiet", "--init", "--recursive", "inc/sub")
        project.git("submodule", "deinit", "--quiet", "unused")
        submodules = [Project(outer, {}), Project(outer / "deep", {})]
    index = chosen.choice(["plain", "split", "sparse", "version 4"])
    if index == "sparse":
        project.git("sparse-checkout", "set", "--sparse-index", "inc", "linked", "torch-ext")
    elif index != "plain":
        project.git("update-index", "--split-index" if index == "split" else "--index-version=4")
    return project, submodules


def change_at_random(chosen, project, submodules):
    names = [name for name in FILES if name != "build.toml" and "__init__" not in name]
    paths = [project.path / name for name in names if name != "inc/a.h"]
    paths += [submodule.path / "part.h" for submodule in submodules]
    path = chosen.choice([path for path in paths if path.exists()])
    kind = chosen.choice(["edit", "delete", "add", "mode", "touch", "link", "submodule"])
    if kind == "edit":
        path.write_bytes(path.read_bytes() + b"#")
    elif kind == "delete" and path.name != "b.h":
        path.unlink()
    elif kind == "add" and path.suffix:
        path.with_stem(path.stem + "2").write_text("")
    elif kind == "mode":
        path.chmod(0o755)
    elif kind == "touch":
        os.utime(path, (1e9, 1e9))
    elif kind == "link":
        (project.path / "inc/alias.h").unlink()
        (project.path / "inc/alias.h").symlink_to(chosen.choice(["a.h", "./a.h"]))
    elif kind == "submodule" and submodules:
        chosen.choice(submodules).git("commit", "--quiet", "--allow-empty", "--message=moved")
    return kind, path


@pytest.mark.parametrize("seed", range(SEEDS))
def test_the_dirty_flag_agrees_with_git_status(project, seed):
    chosen = random.Random(seed)
    project, submodules = random_checkout(chosen, project)
    change = None
    for _ in range(7):
        status = project.git("status", "--porcelain", "--", *INPUTS)
        state, in_doubt = built_state(project)
        assert state == {"commit": project.git("rev-parse", "HEAD"), "dirty": bool(status)}, change
        assert not in_doubt or "words.txt" in status, change
        if status:
            for repository in (*reversed(submodules), project):
                repository.git("add", "--all", "--sparse", "--", ".", ":!build")
                repository.git("commit", "--quiet", "--allow-empty", "--message=change")
            change = "commit"
        else:
            change = change_at_random(chosen, project, submodules)


@pytest.mark.parametrize("flag", ["--assume-unchanged", "--skip-worktree"])
def test_the_index_cannot_hide_a_change(project, flag):
    committed(project).git("update-index", flag, "inc/a.h", f"{PACKAGE}/more.py")
    assert not is_dirty(project)
    assert is_dirty(project.write({"inc/a.h": "// b\n"}))
    project.write(FILES)
    (project.path / PACKAGE / "more.py").unlink()
    assert is_dirty(project) and not project.git("status", "--porcelain", "--", *INPUTS)


def test_an_unknown_state_is_not_released(project, tmp_path):
    no_git = {"PATH": tmp_path}
    committed(project, "--ref-format=reftable")
    assert built_state(project, env=no_git) == (None, True)
    assert "could not tell" in project.fail("package", "--out=../dist")
    (variant,) = project.json("package", "--out=../dist", "--allow-dirty")["packages"][0][
        "variants"
    ]
    assert (variant["commit"], variant["dirty"]) == (None, True)
    assert project.json("verify")["ok"]

    shutil.rmtree(project.path / ".git")
    project.write({".git": "gitdir: ../gone\n"})
    assert built_state(project) == (None, True)


def test_a_submodule_that_a_glob_reaches_must_be_checked_out(project):
    add_submodule(committed(project), "inc/sub")
    project.git("submodule", "deinit", "--quiet", "inc/sub")
    state, in_doubt = built_state(project)
    assert state["dirty"] and in_doubt


@pytest.mark.parametrize("change", ["deleted", "retargeted"])
def test_the_last_input_behind_a_link_to_a_folder_is_missed(project, change):
    project.write({"linked/.keep": "", "empty/.keep": "", "inc/a.h": ""})
    (project.path / "inc/folder").symlink_to("../linked")
    assert not is_dirty(committed(project))
    if change == "deleted":
        (project.path / "linked/b.h").unlink()
    else:
        (project.path / "inc/folder").unlink()
        (project.path / "inc/folder").symlink_to("../empty")
    assert is_dirty(project)


def test_a_submodule_that_a_link_reaches_must_be_checked_out(project):
    add_submodule(committed(project), "vendor")
    (project.path / "inc/folder").symlink_to("../vendor")
    project.commit()
    assert not is_dirty(project)
    project.git("submodule", "deinit", "--quiet", "vendor")
    state, in_doubt = built_state(project)
    assert in_doubt and state["dirty"]


def test_line_endings_are_understood_without_git(project, tmp_path):
    check_out_anew(committed(project, files={**FILES, ".gitattributes": "*.py text eol=crlf"}))
    assert not is_dirty(project, env={"PATH": tmp_path})
    assert is_dirty(project.write({f"{PACKAGE}/more.py": ""}), env={"PATH": tmp_path})


@pytest.mark.parametrize("options", FORMATS)
def test_no_program_of_the_repository_runs(project, tmp_path, options):
    committed(project, *options, files={**FILES, ".gitattributes": "*.txt filter=a.b\n"})
    write_program(tmp_path / "bin/spy", f"touch {tmp_path}/ran; cat")
    for key in ("filter.a.b.clean", "filter.a.b.process", "core.fsmonitor", "core.pager"):
        project.git("config", key, str(tmp_path / "bin/spy"))
    state, in_doubt = built_state(project.write({f"{PACKAGE}/words.txt": "ONE\nTWO\n"}))
    assert state["dirty"] and in_doubt
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("name", ["inc/a.h", f"{PACKAGE}/table.bin", "benchmarks/data.bin"])
def test_an_lfs_pointer_is_no_source(project, name):
    pointer = project.write(FILES | {name: "data"}).git("lfs", "pointer", f"--file={name}")
    error = project.write({name: pointer + "\n"}).fail("build", "--variant", VARIANT)
    assert f"'{name}' is a Git LFS pointer" in error


def opens_of(path, action):
    libc = ctypes.CDLL(None)
    watcher = libc.inotify_init1(os.O_NONBLOCK)
    opened, closed = 0x20, 0x10  # With both, the kernel merges no events.
    assert libc.inotify_add_watch(watcher, bytes(path), opened | closed) > 0
    action()
    with os.fdopen(watcher, "rb", buffering=0) as events:
        return sum(event[1] == opened for event in struct.iter_unpack("iIII", events.read()))


@pytest.mark.parametrize("options", FORMATS[:2])
def test_a_submodule_is_read_no_more_often_for_more_files(project, options):
    submodule = add_submodule(committed(project, *options), "inc/sub", *options)
    head = project.path / ".git/modules/inc/sub/HEAD"
    few = opens_of(head, lambda: built_state(project))
    submodule.write({f"{number}.h": "" for number in range(100)}).commit()
    project.commit()
    assert opens_of(head, lambda: built_state(project)) == few > 0
    assert not is_dirty(project)
