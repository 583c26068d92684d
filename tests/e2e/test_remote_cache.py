"""Machines share compiles, and no fault of the cache changes or fails a build."""

import hashlib
import json
import random
import re
import subprocess

import pytest
from harness import CPU, CUDA, PLAIN, ROCM, Gate, gpu_source, kernel, snapshot

# The fields of the Remote Execution API that kbuild writes.
MESSAGES = """
syntax = "proto3";
message Digest { string hash = 1; int64 size_bytes = 2; }
message OutputFile { string path = 1; Digest digest = 2; }
message ActionResult { repeated OutputFile output_files = 2; bytes stdout_raw = 5; }
"""


@pytest.mark.parametrize("kind", ["folder", "nginx"])
def test_a_second_machine_runs_nothing(make_project, tmp_path, request, kind):
    cache = request.getfixturevalue("nginx").url if kind == "nginx" else tmp_path / "shared"
    tables = kernel("a", "cpu", ["k.cpp"]) + kernel("b", "cuda", ["k.cu"])
    tables += kernel("c", "rocm", ["k.cu"])
    options = [
        "--variant",
        CUDA,
        "--variant",
        ROCM,
        "--gpu-arch=9.0,gfx942",
        "--remote-cache",
        cache,
    ]
    first, second = (
        make_project(tmp_path / name).torch(tables, {"k.cpp": "", "k.cu": gpu_source()})
        for name in ("first", "second")
    )
    count = first.build(CPU, *options)["compiles"]["run"]
    result = second.build(CPU, *options)
    assert result["compiles"] == {"run": 0, "cached": count} and count == 6
    assert not any(step["run"] for step in result["steps"].values())
    assert second.tree() == first.tree()


def test_an_edit_misses_and_the_earlier_result_stays(machine, tmp_path):
    env = {"KBUILD_REMOTE_CACHE": tmp_path / "shared"}
    machine("first").build(PLAIN, env=env)
    second = machine("second").write({"value.h": "#define VALUE 8\n"})
    assert second.build(PLAIN, env=env)["compiles"] == {"run": 1, "cached": 3}
    third = machine("third")
    assert third.build(PLAIN, env=env)["compiles"]["run"] == 0
    assert (second.answer(), third.answer()) == (8, 7)


def test_records_are_action_results_that_name_their_blobs(machine, nginx, tmp_path):
    machine("first").build(PLAIN, "--remote-cache", nginx.url)
    (tmp_path / "api.proto").write_text(MESSAGES)
    named = set()
    for record in (nginx.data / "ac").iterdir():
        argv = ["protoc", "--decode=ActionResult", "api.proto"]
        text = subprocess.check_output(argv, input=record.read_bytes(), cwd=tmp_path).decode()
        named.update(re.findall(r'hash: "(\w+)"\s+size_bytes: (\d+)', text))
    blobs = snapshot(nginx.data / "cas").values()
    assert named == {(hashlib.sha256(blob).hexdigest(), str(len(blob))) for blob in blobs}
    assert blobs and all(blob.startswith(b"\x28\xb5\x2f\xfd") for blob in blobs)


def test_read_only_sends_nothing_and_local_results_are_sent_later(machine, nginx):
    project = machine("first")
    project.build(PLAIN, "--remote-cache", nginx.url, "--remote-cache-read-only")
    assert nginx.requests() and not any("PUT" in line for line in nginx.requests())
    for uploads in (6, 0):
        result = project.build(PLAIN, "--remote-cache", nginx.url)
        assert (result["compiles"]["run"], result["cache"]["remote"]["uploads"]) == (0, uploads)


@pytest.mark.parametrize(
    ("path", "credentials"),
    [("basic", {"USER": "ci", "PASSWORD": "secret"}), ("token", {"TOKEN": "secret"})],
)
def test_credentials(machine, nginx, path, credentials):
    options = ("--variant", PLAIN, "--remote-cache", f"{nginx.url}/{path}")
    project = machine("first")
    assert "KBUILD_REMOTE_CACHE_TOKEN" in project.kbuild("build", *options).stderr
    env = {f"KBUILD_REMOTE_CACHE_{name}": value for name, value in credentials.items()}
    result = project.kbuild("build", *options, env=env)
    assert "6 sent" in result.stderr and "secret" not in result.stderr + result.stdout


@pytest.mark.parametrize(
    ("kind", "damage"),
    [
        ("ac", lambda data: data[:-3]),
        ("ac", lambda _: b""),
        ("cas", lambda data: data[:-1] + b"?"),
        ("cas", None),
    ],
    ids=["cut record", "empty record", "changed blob", "missing blob"],
)
def test_damage_is_a_counted_miss_and_is_mended(machine, tmp_path, kind, damage):
    env = {"KBUILD_REMOTE_CACHE": tmp_path / "shared"}
    first, second = machine("first"), machine("second")
    first.build(PLAIN, env=env)
    for path in (tmp_path / "shared/v1" / kind).glob("*/*"):
        path.write_bytes(damage(path.read_bytes())) if damage else path.unlink()
    result = second.build(PLAIN, env=env)
    assert (result["compiles"]["run"], result["cache"]["remote"]["damaged"]) == (4, 6)
    assert second.tree() == first.tree()
    assert machine("third").build(PLAIN, env=env)["compiles"]["run"] == 0


def test_a_server_that_never_works(machine, nginx):
    env = {"KBUILD_REMOTE_CACHE": f"{nginx.url}/broken", "KBUILD_REMOTE_CACHE_PATIENCE": 0}
    result = machine("first").kbuild("build", "--variant", PLAIN, "--json", env=env)
    assert json.loads(result.stdout)["cache"]["remote"]["unreachable"] == 6
    assert result.stderr.count("warning") == 1 and "6 results did not reach" in result.stderr


def test_the_manual_s_server_is_private(machine, nginx):
    def counts(name, user=None, password=None):
        env = {"KBUILD_REMOTE_CACHE_USER": user, "KBUILD_REMOTE_CACHE_PASSWORD": password}
        result = machine(name).build(PLAIN, "--remote-cache", f"{nginx.url}/kbuild", env=env)
        return result["cache"]["remote"]["hits"], result["cache"]["remote"]["uploads"]

    assert counts("reader", "fork", "other") == (0, 0)
    assert counts("writer", "ci", "secret") == (0, 6)
    assert counts("stranger") == (0, 0)
    assert counts("second reader", "fork", "other") == (6, 0)


def test_a_server_that_takes_no_uploads(machine, nginx):
    build = ("build", "--variant", PLAIN, "--remote-cache", f"{nginx.url}/frozen")
    project = machine("first")
    assert project.kbuild(*build).stderr.count("--remote-cache-read-only") == 1
    assert "not all of this shard's results" in project.fail(*build, "--shard=1/2")


@pytest.mark.parametrize("status", [400, 413, 507])
def test_a_refused_blob_stops_no_other_upload(machine, nginx, status):
    """bazel-remote answers 400 to a blob over its limit, and 507 to one that it has no room for."""
    noise = random.Random(0).randbytes(20_000).hex()
    large = {"b.cpp": f'extern const char noise[] = "{noise}";\n'}
    options = ("--remote-cache", f"{nginx.url}/{status}")
    first = machine("first").write(large).kbuild("build", "--variant", PLAIN, "-j1", *options)
    (warning,) = re.findall("warning: .*", first.stderr)
    assert "2 results did not reach" in warning and f"status {status}" in warning
    (nginx.data / str(status)).rename(nginx.data / "kept")
    second = machine("second").write(large).build(PLAIN, "--remote-cache", f"{nginx.url}/kept")
    assert second["compiles"] == {"run": 1, "cached": 3}


def test_the_server_stops_during_a_build(machine, nginx, tmp_path):
    local, project = machine("local"), machine("remote")
    local.build(PLAIN)
    gate = Gate(tmp_path, "c.cpp")
    options = ("--variant", PLAIN, "--remote-cache", nginx.url, "--json")
    project.env["KBUILD_REMOTE_CACHE_PATIENCE"] = 0
    with project.start("build", *options, env=gate.env) as build:
        gate.wait_for(build)
        nginx.stop()
        gate.open()
        output, errors = build.communicate()
    assert build.returncode == 0, errors
    assert json.loads(output)["cache"]["remote"]["failed_uploads"] > 0
    assert project.tree() == local.tree()


@pytest.mark.parametrize("url", ["grpc://cache", "localhost:8080", "http://me:secret@127.0.0.1"])
def test_a_location_that_cannot_be_meant(machine, url):
    assert "secret" not in machine("first").fail("build", "--remote-cache", url, status=2)


def test_a_local_result_replaces_an_evicted_blob(machine, nginx):
    first = machine("first")
    first.build(PLAIN, "--remote-cache", nginx.url)
    for blob in (nginx.data / "cas").iterdir():
        blob.unlink()
    assert first.build(PLAIN, "--remote-cache", nginx.url)["cache"]["remote"]["uploads"] == 6
    assert machine("second").build(PLAIN, "--remote-cache", nginx.url)["compiles"]["run"] == 0
