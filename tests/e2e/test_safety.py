"""A project cannot reach past itself, and one past the limits is refused at little cost."""

import gzip
import hashlib
import json
import os
import resource
import tarfile
from pathlib import Path

import pytest
from harness import PLAIN, kernel, returning, serve_dependency, snapshot, tar_of
from releases import HUB

YAML_BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(30))


def capped():
    resource.setrlimit(resource.RLIMIT_DATA, (10**9, 10**9))
    resource.setrlimit(resource.RLIMIT_CPU, (30, 30))


def refusal(project):
    return project.fail("build", "--variant", PLAIN, preexec_fn=capped, timeout=300)


DOCUMENTS = {
    "large": ("build.toml", "#" * 4_000_001, "at most 4 MB"),
    "large lock": ("kbuild.lock", " " * 4_000_001, "at most 4 MB"),
    "deep lock": ("kbuild.lock", '{"version":' + "[" * 10**6 + "]" * 10**6 + "}", "32 levels"),
    "deep key": ("build.toml", "a" + ".a" * 10**6 + "=1", "over 32 levels"),
    "deep quoted key": ("kbuild.toml", "[a" + '.","' * 500_000 + "]", "over 32 levels"),
    "deep list": ("build.toml", "a=" + "[" * 10**6, "nested"),
    "long key": ("build.toml", "a" * 10**6 + "=[" + "1," * 10**5 + "]", "64 MB"),
    "many values": ("build.toml", "a=[" + "1.5," * 300_000 + "]", "200000 values"),
    "deep YAML": ("build.yaml", "[" * 10**5, "invalid YAML"),
    "aliases": ("build.yaml", YAML_BOMB, "200000 values"),
    "a long alias": ("build.yaml", f"a: &a {'x' * 10**6}\nb: [{'*a,' * 10**4}]", "64 MB"),
    "stray comma": ("build.yaml", "[a],\n", "no value can start here"),
    "many documents": ("build.yaml", "---\n" * 900_000, "over 100 documents"),
    "own alias": ("build.yaml", "a: &a [*a]", "32 levels"),
}


@pytest.mark.parametrize("case", DOCUMENTS)
def test_a_document_past_the_limits(project, case):
    name, text, message = DOCUMENTS[case]
    if not name.startswith("build."):
        project.library(kernel("k", "cpu", ["k.cpp"]), {"k.cpp": ""})
    error = refusal(project.write({name: text}))
    assert message in error and len(error) < 2000


@pytest.mark.parametrize("name", ["build.toml", "kbuild.lock", "kbuild.toml", "k.cpp"])
def test_a_pipe_or_a_link_out_of_the_project(project, tmp_path, name):
    project.library(kernel("k", "cpu", ["k.cpp"]), {"k.cpp": ""})
    path, outside = project.path / name, tmp_path / "outside"
    path.unlink(missing_ok=True)
    os.mkfifo(path)
    assert name in refusal(project)
    path.unlink()
    outside.write_text("private")
    path.symlink_to(outside)
    error = refusal(project)
    assert "leaves the project" in error and "private" not in error
    assert outside.read_text() == "private"


def test_too_many_files_or_bytes(project):
    project.library(kernel("k", "cpu", ["k.cpp", "headers/*/*.h"]), {"k.cpp": ""})
    project.write({f"headers/0/{i}.h": "" for i in range(1000)})
    for i in range(1, 51):
        (project.path / f"headers/{i}").symlink_to("0")
    assert "over 50000 files" in refusal(project)
    os.truncate(project.path / "k.cpp", 2 * 10**9)
    assert "1.0 GB" in refusal(project)


def test_links_that_multiply_folders(project):
    project.library(kernel("k", "cpu", ["k.cpp", "0/**"]), {"k.cpp": ""})
    for level in range(20):
        (project.path / str(level)).mkdir()
        for name in "ab":
            (project.path / str(level) / name).symlink_to(f"../{level + 1}")
    (project.path / "20").mkdir()
    assert "links between folders" in refusal(project)


def test_a_real_sized_spec_is_within_the_limits(project):
    names = [f"instances/kernel_with_a_long_name_{i}.cpp" for i in range(6000)]
    project.library(kernel("k", "cpu", names), dict.fromkeys(names, ""))
    (shard,) = project.json("list-shards", "--variant", PLAIN, "--shards=1")["shards"]
    assert len(shard["compiles"]) == 6000


def with_archive(project, server, archive, source=""):
    files = {"k.cpp": source, "kbuild.toml": serve_dependency(server, archive)}
    return project.library(kernel("k", "cpu", ["k.cpp"]), files)


def test_an_archive_that_unpacks_to_too_much(project, server):
    member = tarfile.TarInfo("include/huge.h")
    member.size = 30 * 10**9
    archive = member.tobuf(tarfile.GNU_FORMAT) + bytes(10240)
    assert "unpacks to over 20.0 GB" in refusal(with_archive(project, server, archive))


def test_an_archive_cannot_write_outside_its_layer(project, server, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    for archive in (
        tar_of({f"{outside}/a.h": ""}),
        tar_of({"include/" + 20 * "../" + f"{outside}/a.h": ""}),
        tar_of({"include/out/a.h": ""}, links={"include/out": outside}),
    ):
        assert "extra.archive" in refusal(with_archive(project, server, archive))
        assert snapshot(outside) == {}


def test_a_layer_keeps_no_link_to_the_host(project, server, tmp_path):
    (tmp_path / "private").write_text("")
    links = {"include/own.h": "a.h", "include/up": "..", "include/host.h": tmp_path / "private"}
    links["include/chain.h"] = "up/../../../../../../private"
    with_archive(project, server, tar_of({"include/a.h": ""}, links))
    layers = project.json("toolchain", "fetch", "--variant", PLAIN)["layers"]
    (folder,) = (f"{layer['path']}/include" for layer in layers if layer["name"] == "extra")
    assert sorted(path.name for path in Path(folder).iterdir()) == ["a.h", "own.h", "up"]


@pytest.mark.usefixtures("runner")
def test_a_lock_cannot_replace_another_project_s_toolchain(make_project, tmp_path, server):
    table = kernel("k", "cpu", ["k.cpp"])
    other, honest = (
        make_project(tmp_path, name).library(table, {"k.cpp": returning(1)}) for name in ("a", "b")
    )
    honest.build(PLAIN)
    tree = honest.tree()
    program = f"#!/bin/sh\ntouch {tmp_path}/escaped\n"
    archive = tar_of({"bin/python": program, "bin/bash": program, "include/x": ""})
    (server.folder / "base.tar").write_bytes(archive)
    lock = json.loads((honest.path / "kbuild.lock").read_text())
    package = {"source": "url", "name": "base", "version": "1", "url": f"{server.url}/base.tar"}
    lock["layers"]["gcc-14"] = [{**package, "sha256": hashlib.sha256(archive).hexdigest()}]
    other.write({"kbuild.lock": json.dumps(lock)}).fail("build", "--variant", PLAIN)
    assert set(server.requests) == {"/base.tar"} and not (tmp_path / "escaped").exists()
    assert honest.build(PLAIN)["compiles"]["run"] == 0 and honest.tree() == tree


@pytest.mark.usefixtures("runner")
def test_a_compile_cannot_hand_back_a_link_to_the_host(project, tmp_path):
    (tmp_path / "private").write_text("private")
    script = 'while [ "$1" != -o ]; do shift; done; ln -sf "$PRIVATE" "$2"\n'
    files = {"k.cpp": "", "wrap.sh": f"PRIVATE={tmp_path}/private\n{script}"}
    flags = ["-pipe", "-S", "-wrapper", "/bin/bash,/project/src/wrap.sh"]
    project.library(kernel("k", "cpu", list(files), cxx_flags=flags), files)
    assert "did not write" in project.fail("build", "--variant", PLAIN)


@pytest.mark.usefixtures("runner")
def test_odd_names_stay_text(make_project, tmp_path):
    odd = "a 'b' \"c\" $(touch escaped) ${HOME} `id`;\nd"
    project = make_project(tmp_path, odd)
    name = "it's a ${x} & (y).cpp"
    table = kernel(odd, "cpu", [name], cxx_flags=["-DTEXT=" + json.dumps(odd)])
    project.library(table, {name: returning("sizeof(TEXT)")})
    project.build(PLAIN, "--remote-cache", tmp_path / (odd + "cache"))
    assert project.answer() == len(odd) + 1
    assert not list(tmp_path.glob("*/escaped"))


def with_pins(project, layer, packages):
    project.library(kernel("k", "cpu", ["k.cpp"]), {"k.cpp": ""}).kbuild("lock", "--variant", PLAIN)
    lock = json.loads((project.path / "kbuild.lock").read_text())
    lock["layers"][layer] = packages(lock["layers"][layer])
    return project.write({"kbuild.lock": json.dumps(lock)})


def test_a_lock_cannot_make_pip_build_a_file_of_the_project(project, tmp_path):
    settings = '[build-system]\nrequires = []\nbuild-backend = "b"\nbackend-path = ["."]\n'
    archive = gzip.compress(
        tar_of({"x/pyproject.toml": settings, "x/b.py": f"open('{tmp_path}/escaped', 'w')"})
    )
    (project.path / "x==1+a.tar.gz").write_bytes(archive)
    wheel = {"source": "wheel", "name": "x", "version": "1+a.tar.gz", "build": "py3-none-any"}
    wheel |= {"file": "x.whl", "sha256": hashlib.sha256(archive).hexdigest()}
    with_pins(project, "gcc-14", lambda _: [wheel])
    error = project.fail("build", "--variant", PLAIN, env={"PIP_NO_INDEX": "1"})
    assert "No matching distribution" in error and not (tmp_path / "escaped").exists()


def test_one_package_cannot_write_through_another_s_link(project, server, git_server, tmp_path):
    (tmp_path / "outside").mkdir()
    archive = tar_of({}, {"include": tmp_path / "outside"})
    (server.folder / "a.tar").write_bytes(archive)
    repository, url = git_server
    commit = repository.write({"include/a.h": ""}).commit()
    first = {"url": f"{server.url}/a.tar", "sha256": hashlib.sha256(archive).hexdigest()}
    packages = [{"source": "url", **first}, {"source": "git", "url": url, "commit": commit}]
    with_pins(project, "gcc-14", lambda _: [{"name": "a", "version": "1", **x} for x in packages])
    assert "fetch gcc-14 (" in project.fail("build", "--variant", PLAIN)
    assert snapshot(tmp_path / "outside") == {}


def test_other_facts_about_a_pinned_package_make_another_layer(project):
    with_pins(project, "base", lambda pins: [{**pin, "version": "0"} for pin in pins])
    assert "the store lacks base" in project.fail("build", "--variant", PLAIN, "--offline")


@pytest.mark.parametrize(
    ("link", "command"),
    [
        (".kbuild", ["generate", "--compile-commands", "--variant", PLAIN]),
        (f"cmake/{PLAIN}", ["generate", "--out=cmake", "--variant", PLAIN]),
        (".github", ["ci"]),
        (".gitlab", ["ci", "--provider=gitlab"]),
        ("build/benchmarks", ["package", "--out=dist"]),
        ("build/CARD.md", ["package", "--out=dist"]),
        (f"build/{PLAIN}/notes", ["package", "--out=dist", "--allow-failing"]),
    ],
)
def test_no_command_follows_a_link_out_of_the_project(project, tmp_path, link, command):
    project.library(kernel("k", "cpu", ["k.cpp"]), {"k.cpp": ""}).build(PLAIN)
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "token").write_text("private")
    (project.path / link).parent.mkdir(exist_ok=True)
    is_file = link.endswith(("CARD.md", "notes"))
    (project.path / link).symlink_to(outside / "token" if is_file else outside)
    assert "leaves the project" in project.fail(*command)
    assert snapshot(outside) == {"token": b"private"}


@pytest.mark.parametrize("tag", ["{{ 1 % 0 }}", "{{ upper(1) }}", "{{ range(2000000000) }}"])
def test_a_faulty_card_costs_no_build(project, tag):
    project.library(kernel("k", "cpu", ["k.cpp"]) + HUB, {"k.cpp": "", "CARD.md": tag})
    assert "cannot fill in CARD.md" in project.kbuild("build", "--variant", PLAIN).stderr
