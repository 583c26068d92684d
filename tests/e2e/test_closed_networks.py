"""Toolchains carried in one file, and mirrors by hash."""

import hashlib
import io
import json
import shutil
import socket
import subprocess
import tarfile

import pytest
from harness import (
    BWRAP,
    KBUILD,
    PLAIN,
    ROOT,
    Project,
    dependency,
    kernel,
    returning,
    run,
    serve_dependency,
    snapshot,
    tar_of,
)
from servers import free_ports

FETCH = ("toolchain", "fetch", "--variant", PLAIN)
ARCHIVE = tar_of({"include/extra.h": "#define EXTRA 5\n", "include/größe.h": ""})
SAMPLE = ROOT / "tests/outputs/0.8.0-export/toolchains.tar.zst"
# Small layers from conda-forge, PyPI and Debian.
SMALL = ["nvtx-12.8", "tvm-ffi-0.1", "rocm-6.4-more"]


def without_network(project, *arguments, env=None, **options):
    cut_off = (BWRAP, "--dev-bind", "/", "/", "--unshare-net")
    variables = {**project.env, **(env or {})}
    return run(*cut_off, KBUILD, *arguments, env=variables, cwd=project.path, **options)


def using_extra(project, table):
    source = returning("EXTRA", "#include <extra.h>\n#include <größe.h>")
    return project.library(kernel("k", "cpu", ["k.cpp"]), {"k.cpp": source, "kbuild.toml": table})


def with_empty_store(project, home):
    return Project(project.path, {**project.env, "KBUILD_HOME": home})


@pytest.mark.needs_namespaces
def test_an_empty_store_and_one_file_give_the_same_bytes_without_a_network(
    project, server, tmp_path
):
    using_extra(project, serve_dependency(server, ARCHIVE)).build(PLAIN)
    expected = project.tree()
    file = tmp_path / "toolchains.tar.zst"
    exported = project.json("toolchain", "export", "--out", file, "--offline")
    names = {"base", "gcc-14", "manylinux-gcc-14", "extra"}
    assert {layer["name"] for layer in exported["layers"]} == names
    assert exported["sha256"] == hashlib.sha256(file.read_bytes()).hexdigest()
    assert "--overwrite" in project.fail("toolchain", "export", "--out", file)

    shutil.rmtree(project.path / "build")
    closed = with_empty_store(project, tmp_path / "closed")
    build = ("build", "--variant", PLAIN, "--locked")
    assert "toolchain export" in without_network(closed, *build, "--offline", status=1).stderr
    imported = json.loads(without_network(closed, "toolchain", "import", file, "--json").stdout)
    assert {layer["name"] for layer in imported["layers"] if layer["added"]} == names
    assert json.loads(without_network(closed, *build, "--json").stdout)["compiles"]["cached"] == 0
    assert project.tree() == expected
    shutil.rmtree(tmp_path / "closed")


def test_equal_layers_give_an_equal_file_and_a_damaged_layer_gives_none(project, server, tmp_path):
    using_extra(project, serve_dependency(server, ARCHIVE))
    project.write({"kbuild.lock": '{"version": 1, "layers": {"unknown": []}}'})
    export = ("toolchain", "export", "--overwrite", "--out", tmp_path / "file")
    first = with_empty_store(project, tmp_path / "first").json(*export)
    second = with_empty_store(project, tmp_path / "second")
    assert "added" in second.kbuild("toolchain", "import", tmp_path / "file").stdout
    assert "already there" in second.kbuild("toolchain", "import", tmp_path / "file").stdout
    again = second.json(*export, "--offline")
    assert again["sha256"] == first["sha256"]

    header = project.path / again["layers"][0]["path"] / "include/extra.h"
    header.chmod(0o644)
    header.write_text("changed")
    assert "store verify --repair" in second.fail(*export)
    assert "added" in second.kbuild("toolchain", "import", tmp_path / "file").stdout
    assert second.json(*export, "--offline")["sha256"] == first["sha256"]
    assert "did you mean 'shell-tools'" in second.fail(*export, "--layer=shell-tool", status=2)


def test_the_file_of_release_0_8_0_opens(project):
    project.kbuild("toolchain", "import", SAMPLE)
    using_extra(project, dependency("http://127.0.0.1:1/extra.tar", ARCHIVE))
    project.build(PLAIN, "--offline")
    assert project.answer() == 5


def sample_members():
    """The sample's manifest, and its other members as text."""
    unpacked = subprocess.check_output(["zstd", "-dc", SAMPLE])
    with tarfile.open(fileobj=io.BytesIO(unpacked)) as archive:
        files = {member.name: archive.extractfile(member).read().decode() for member in archive}
    return json.loads(files.pop("kbuild-toolchains").partition("\n")[2]), files


def repacked(manifest, files, links=None):
    body = json.dumps(manifest)
    record = f"kbuild-record 1 {hashlib.sha256(body.encode()).hexdigest()}\n{body}"
    first = tar_of({"kbuild-toolchains": record})
    return first[: 512 + -(-len(record) // 512) * 512] + tar_of(files, links)


def test_a_damaged_or_hostile_file_adds_nothing(project, tmp_path):
    manifest, files = sample_members()
    (layer,) = manifest["layers"]
    root, whole = layer["digest"] + "/root", SAMPLE.read_bytes()
    (outside := tmp_path / "outside").mkdir()

    def listing(**changes):
        return repacked({**manifest, "layers": [{**layer, **changes}]}, files)

    sdk = {"digest": layer["digest"], "backend": "cuda", "sdk": "13.0", "layers": ["nothing"]}
    cases = [
        (b"", "not a file of toolchains"),
        (b"some text", "not a file of toolchains"),
        (ARCHIVE, "not a file of toolchains"),
        (whole[: len(whole) // 2], "Copy the file again"),
        (repacked(manifest, files)[:1700], "damaged"),
        (repacked(manifest, files).replace(b'"extra"', b'"other"'), "list of layers is damaged"),
        (repacked({**manifest, "format": 2}, files), "upgrade kbuild"),
        (repacked(manifest, {}), "the layer extra is damaged"),
        (repacked(manifest, {**files, f"{root}/include/extra.h": "x"}), "layer extra is damaged"),
        (repacked(manifest, {**files, f"{root}/more": ""}), "layer extra is damaged"),
        (repacked(manifest, {**files, f"{root}/__pycache__/a.pyc": ""}), "none of its layers"),
        (repacked(manifest, {f"{layer['digest']}/record": ""}), "none of its layers"),
        (repacked(manifest, {}, {root: outside}), "none of its layers"),
        (repacked(manifest, {f"{outside}/escaped": ""}), "leaves its folder"),
        (repacked(manifest, {f"{root}/{'../' * 7}outside/escaped": ""}), "leaves its folder"),
        (repacked(manifest, {f"{root}/a/escaped": ""}, {f"{root}/a": outside}), "cannot unpack"),
        (repacked(manifest, files, {f"{root}/a": outside}), "a link in extra leaves"),
        (listing(folders=[f"{outside}/escaped"]), "a folder of extra leaves"),
        (listing(digest="../outside"), "list of layers is damaged"),
        (listing(name=3), "list of layers is damaged"),
        (listing(**{"import": sdk}), "record of the SDK extra"),
    ]
    empty = with_empty_store(project, tmp_path / "empty")
    for content, expected in cases:
        (tmp_path / "file").write_bytes(content)
        assert expected in empty.fail("toolchain", "import", tmp_path / "file")
        assert set(snapshot(tmp_path / "empty")) <= {"v1/locks/tmp"} and not any(outside.iterdir())
    (tmp_path / "file").write_bytes(repacked(manifest, files))
    empty.kbuild("toolchain", "import", tmp_path / "file")


def exported_hash(result):
    return json.loads(result.stdout)["sha256"]


@pytest.mark.needs_namespaces
def test_a_mirror_serves_conda_pypi_and_debian_without_a_network(project, tmp_path):
    mirror = tmp_path / "mirror#1"
    pins = json.loads((ROOT / "catalog/pins.json").read_text())["layers"]
    # The base layer has pip.
    hashes = {package["sha256"] for name in ("base", *SMALL) for package in pins[name]}
    layers = [f"--layer={name}" for name in SMALL]
    assert project.json("toolchain", "mirror", "--out", mirror, *layers)["added"] == len(hashes)
    assert {path.name for path in (mirror / "sha256").iterdir()} == hashes
    (mirror / "sha256" / pins["nvtx-12.8"][0]["sha256"]).write_text("damaged")
    assert project.json("toolchain", "mirror", "--out", mirror, *layers)["added"] == 1

    export = ("toolchain", "export", "--json", "--overwrite", "--out", tmp_path / "file", *layers)
    from_origins = exported_hash(project.kbuild(*export))
    for layer in (tmp_path / "home/v1/layers").iterdir():
        if not layer.is_symlink():
            shutil.rmtree(layer)
    mirrored = without_network(project, *export, env={"KBUILD_MIRROR": mirror})
    assert all(f"fetch {name}" in mirrored.stderr for name in SMALL)
    assert exported_hash(mirrored) == from_origins


def place_in(mirror, content):
    (mirror / "sha256").mkdir(parents=True)
    (mirror / "sha256" / hashlib.sha256(ARCHIVE).hexdigest()).write_bytes(content)


def test_mirrors_are_asked_in_turn_and_none_is_trusted(project, server):
    using_extra(project, serve_dependency(server, ARCHIVE))
    place_in(server.folder / "wrong", tar_of({"include/extra.h": "#define EXTRA 6\n"}))
    place_in(server.folder / "good", ARCHIVE)
    down = f"http://me:sesame@127.0.0.1:{free_ports(1)[0]}"
    places = [down, *(f"{server.url}/{name}" for name in ("empty", "wrong/", "good"))]
    log = project.kbuild(
        "build", "--variant", PLAIN, env={"KBUILD_MIRROR": " ".join(places)}
    ).stderr
    assert project.answer() == 5
    assert [path.split("/")[1] for path in server.requests] == ["empty", "wrong", "good"]
    assert "a mirror fails" in log and "/empty/ lacks extra" in log and "is damaged" in log
    assert "sesame" not in log


def test_a_silent_mirror_is_asked_once(project, server):
    using_extra(project, serve_dependency(server, ARCHIVE))
    with socket.create_server(("127.0.0.1", 0)) as silent:
        env = {"KBUILD_MIRROR": f"http://127.0.0.1:{silent.getsockname()[1]}"}
        assert "a mirror fails" in project.kbuild(*FETCH, env=env).stderr
        silent.setblocking(False)
        silent.accept()[0].close()
        with pytest.raises(BlockingIOError):
            silent.accept()


def test_what_cannot_be_carried_is_said_before_the_journey(project):
    project.library(kernel("k", "cpu", ["k.cpp"]), {"k.cpp": ""})
    project.kbuild("lock", "--platform=aarch64")
    assert " gcc-14, " in project.fail("toolchain", "export", "--locked", "--out=f")
    for command, out in (("mirror", "s3://bucket/pins"), ("export", "-")):
        assert "on this machine" in project.fail("toolchain", command, f"--out={out}", status=2)
    assert "does not exist" in project.fail("toolchain", "import", "absent.tar.zst")


def test_the_origin_comes_after_the_mirrors_and_a_failure_names_both(project, server):
    using_extra(project, dependency(f"{server.url}/extra.tar", ARCHIVE))
    env = {"KBUILD_MIRROR": f"{server.url}/mirror"}
    error = project.fail(*FETCH, env=env)
    assert "extra.tar: status 404" in error and "no mirror has extra" in error
    serve_dependency(server, ARCHIVE)
    project.kbuild(*FETCH, env=env)
    assert server.requests[-1] == "/extra.tar"
    using_extra(project, dependency(f"{server.url}/extra.tar", b"other"))
    assert "absolute paths" in project.fail(*FETCH, env={"KBUILD_MIRROR": "mirror"}, status=2)


def test_a_mirror_s_outage_is_outlasted_when_the_origin_is_gone(project, server, tmp_path):
    using_extra(project, dependency(f"{server.url}/extra.tar", ARCHIVE))
    place_in(server.folder, ARCHIVE)
    handler = server.RequestHandlerClass.func
    serve = handler.do_GET

    def busy_until_the_origin_was_asked(request):
        if request.path == "/extra.tar" or "/extra.tar" in server.requests[:-1]:
            return serve(request)
        return request.send_error(503)

    handler.do_GET = busy_until_the_origin_was_asked
    project.kbuild(*FETCH, env={"KBUILD_MIRROR": server.url})
    assert server.requests[-3].endswith(".tar") and server.requests[-1].startswith("/sha256/")


def test_a_mirrored_commit_must_be_the_pinned_one_and_whole(project, git_server, tmp_path):
    library, url = git_server
    other = library.write({"include/extra.h": "#define EXTRA 6\n", "include/größe.h": ""}).commit()
    commit = library.write({"include/extra.h": "#define EXTRA 5\n"}).commit()
    using_extra(project, f'[dependency.extra]\ngit = "{url}"\ncommit = "{commit}"\n')
    trees = library.git("rev-parse", "HEAD", "HEAD^{tree}", "HEAD:include")
    contents = {"other": (["--revs"], other), "partial": ([], trees), "cut": (["--revs"], commit)}
    for name, (options, objects) in contents.items():
        argv = ["git", "-C", library.path, "pack-objects", "--stdout", *options]
        pack = subprocess.check_output(argv, input=f"{objects}\n".encode())
        (tmp_path / name / "git").mkdir(parents=True)
        (tmp_path / name / f"git/{commit}.pack").write_bytes(pack[: -30 if name == "cut" else None])
    env = {"KBUILD_MIRROR": " ".join(str(tmp_path / name) for name in contents)}
    assert project.kbuild("build", "--variant", PLAIN, env=env).stderr.count("is damaged") == 3
    assert project.answer() == 5


def test_the_disk_check_asks_for_the_size_that_a_pin_lacks(project, server):
    using_extra(project, "").kbuild("lock", "--variant", PLAIN)
    lock = json.loads((project.path / "kbuild.lock").read_text())
    pin = {"source": "url", "name": "huge", "version": "1", "url": f"{server.url}/huge.rpm"}
    lock["layers"]["gcc-14"] = [{**pin, "sha256": 64 * "0"}]
    project.write({"kbuild.lock": json.dumps(lock)})

    def announce_a_petabyte(request):
        request.send_response(200)
        request.send_header("Content-Length", str(10**15))
        request.end_headers()

    server.RequestHandlerClass.func.do_HEAD = announce_a_petabyte
    assert "need about 7000000.0 GB" in project.fail("build", "--variant", PLAIN)
    assert server.requests == ["/huge.rpm"]


def test_a_bucket_as_a_mirror(project, server, minio):
    using_extra(project, dependency(f"{server.url}/extra.tar", ARCHIVE))
    bucket = minio.new_bucket()
    env = {**minio.env, "KBUILD_MIRROR": f"s3://{bucket}/pins"}
    assert "/pins/ lacks extra" in project.fail(*FETCH, env=env)
    (server.folder / "upload").write_bytes(ARCHIVE)
    key = f"{bucket}/pins/sha256/{hashlib.sha256(ARCHIVE).hexdigest()}"
    minio.request("PUT", key, f"@{server.folder}/upload")
    error = project.fail(*FETCH, env={**env, "AWS_SECRET_ACCESS_KEY": "sesame"})
    assert "a mirror fails" in error and "sesame" not in error
    keyless = {**env, "AWS_ACCESS_KEY_ID": None, "AWS_SECRET_ACCESS_KEY": None}
    assert "lacks or denies extra, and maybe more; set AWS_" in project.fail(*FETCH, env=keyless)
    project.build(PLAIN, env=env)
    assert project.answer() == 5
