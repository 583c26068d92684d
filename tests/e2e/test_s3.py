"""A bucket keeps the promises of any remote cache, and serves downloads."""

import hashlib
import json
import os
from urllib.parse import quote

import pytest
from buckets import KEY_ID, SECRET, running_minio
from fronts import Front, Refusal
from harness import PLAIN, Gate, write_program
from servers import ON_SLURM, four_sources, own_certificate

# Each of these has to be escaped in a request, and signed as it was sent.
PREFIX = "team a/c++ 100%/naïve"
NO_KEYS = {"AWS_ACCESS_KEY_ID": None, "AWS_SECRET_ACCESS_KEY": None}


@pytest.fixture(scope="module")
def first(make_project, tmp_path_factory):
    """A machine that has built without a remote cache."""
    project = four_sources(make_project(tmp_path_factory.mktemp("first")))
    project.build(PLAIN)
    return project


@pytest.fixture
def build(first):
    """Builds, and checks the bytes and that no secret shows. Gives the result and the warnings."""
    right = first.tree()

    def checked(project, env, *options):
        result = project.kbuild("build", "--variant", PLAIN, "--json", *options, env=env)
        assert project.tree() == right
        for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"):
            assert not env.get(name) or env[name].strip() not in result.stdout + result.stderr
        return json.loads(result.stdout), warnings_in(result.stderr)

    return checked


def warnings_in(text):
    return [line for line in text.splitlines() if line.startswith("warning")]


def cache_in(server, bucket):
    return {**server.env, "KBUILD_REMOTE_CACHE": f"s3://{bucket}/{PREFIX}/"}


@pytest.fixture
def bucket(minio):
    return minio.new_bucket()


@pytest.fixture
def filled(minio, bucket, first, build):
    """The variables for a bucket that holds the whole build."""
    env = cache_in(minio, bucket)
    result, warnings = build(first, env)
    assert (result["cache"]["remote"]["uploads"], warnings) == (6, [])
    return env


def test_a_second_machine_compiles_nothing(machine, minio, bucket, filled, build):
    result, warnings = build(machine("second"), filled)
    assert (result["compiles"], warnings) == ({"run": 0, "cached": 4}, [])
    assert not any(step["run"] for step in result["steps"].values())
    folders = {key.rsplit("/", 1)[0] for key in minio.keys(bucket)}
    assert folders == {f"{PREFIX}/ac", f"{PREFIX}/cas"}


def test_aws_s_other_variables(machine, minio, filled, build):
    cases = {
        "general": {"AWS_ENDPOINT_URL_S3": None, "AWS_ENDPOINT_URL": minio.url + "/"},
        "both": {"AWS_ENDPOINT_URL": minio.url + "/elsewhere", "AWS_DEFAULT_REGION": "?"},
        "pasted": {"AWS_ACCESS_KEY_ID": KEY_ID + "\r\n", "AWS_SECRET_ACCESS_KEY": SECRET + "\n"},
        "told": {"AWS_REGION": None},
        "session": minio.session("s3:GetObject"),
    }
    for name, env in cases.items():
        result, warnings = build(machine(name), filled | env, "--remote-cache-read-only")
        assert (result["compiles"]["run"], warnings) == (0, []), name


@pytest.fixture
def front(minio):
    """libcurl resolves every name below localhost to loopback."""
    with Front(minio.url) as front:
        front.env = {"AWS_ENDPOINT_URL_S3": f"http://localhost:{front.server_port}"}
        yield front


def refuse_path_style(request):
    if request.headers["Host"].startswith("localhost"):
        return Refusal(400, "PathStyleRequestNotAllowed")
    return None


def test_an_endpoint_that_takes_only_virtual_hosts(machine, first, minio, bucket, front, build):
    front.fault = refuse_path_style
    env = cache_in(minio, bucket) | front.env
    result, warnings = build(first, env)
    assert (result["cache"]["remote"]["uploads"], warnings) == (6, [])
    result, warnings = build(machine("second"), env | {"AWS_REGION": None})
    assert (result["compiles"]["run"], warnings) == (0, [])


@pytest.mark.parametrize(
    ("profile", "is_virtual"), [(None, False), ("cloud", True), ("flat", False), ("absent", False)]
)
def test_the_addressing_style_of_a_profile(
    first, minio, bucket, front, build, tmp_path, profile, is_virtual
):
    (tmp_path / ".aws").mkdir()
    (tmp_path / ".aws/config").write_text(
        "[default]\ns3 =\n  addressing_style = auto\n"
        "[profile cloud]\nregion = x\ns3 =\n  # Why.\n  a = b\n  addressing_style = virtual\n"
        "[profile flat]\ns3 =\n  a = b\naddressing_style = virtual\n"
    )
    env = {"HOME": tmp_path, "AWS_CONFIG_FILE": None, "AWS_PROFILE": profile}
    _, warnings = build(first, cache_in(minio, bucket) | front.env | env)
    styles = {request.headers["Host"].startswith(bucket) for request in front.passed}
    assert (styles, warnings) == ({is_virtual}, [])


def test_a_public_bucket_needs_no_keys(machine, minio, bucket, filled, build):
    statement = {"Effect": "Allow", "Principal": "*", "Action": "s3:GetObject"}
    statement["Resource"] = f"arn:aws:s3:::{bucket}/*"
    policy = {"Version": "2012-10-17", "Statement": [statement]}
    minio.request("PUT", f"{bucket}?policy=", json.dumps(policy))
    result, warnings = build(machine("fork"), filled | NO_KEYS, "--remote-cache-read-only")
    assert (result["compiles"]["run"], warnings) == (0, [])


def test_wrong_keys(machine, filled, build):
    env = filled | {"AWS_SECRET_ACCESS_KEY": "a-mistaken-secret"}
    result, (warning,) = build(machine("second"), env)
    assert (result["compiles"]["run"], result["cache"]["remote"]["unreachable"]) == (4, 6)
    assert "SignatureDoesNotMatch" in warning and "check AWS_ACCESS_KEY_ID and" in warning


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        ({"AWS_ACCESS_KEY_ID": "AKIAUNKNOWN"}, "InvalidAccessKeyId"),
        ({"AWS_SESSION_TOKEN": "a-stale-token"}, "renew AWS_SESSION_TOKEN"),
        ({"AWS_SECRET_ACCESS_KEY": None}, "only one of"),
        (NO_KEYS, "no keys from a profile"),
        ({"AWS_REGION": "eu west"}, "AWS_REGION is not a region"),
        ({"AWS_ENDPOINT_URL_S3": f"http://me:{KEY_ID}@127.0.0.1"}, "is not a plain URL"),
        ({"KBUILD_REMOTE_CACHE": "s3://absent"}, "check the bucket's name"),
    ],
)
def test_a_mistake_gives_one_warning(first, minio, bucket, build, mistake, advice):
    _, (warning,) = build(first, cache_in(minio, bucket) | mistake)
    assert advice in warning


def test_keys_that_may_only_read(first, minio, bucket, build):
    result, (warning,) = build(first, cache_in(minio, bucket) | minio.session("s3:GetObject"))
    assert result["cache"]["remote"]["failed_uploads"] == 6
    assert "PUT" in warning and "are allowed to do" in warning


def test_a_full_bucket(first, minio, bucket, build):
    quota = json.dumps({"size": 1, "quotatype": "hard"})
    minio.request("PUT", f"minio/admin/v3/set-bucket-quota?bucket={bucket}", quota)
    _, (warning,) = build(first, cache_in(minio, bucket))
    assert "6 results did not reach" in warning and "quota exceeded" in warning


def test_a_damaged_object_is_passed_over_and_mended(machine, minio, bucket, filled, build):
    for key in minio.keys(bucket):
        if "/cas/" in key:
            minio.request("PUT", f"{bucket}/{quote(key)}", "other bytes")
    result, (warning,) = build(machine("second"), filled)
    assert (result["compiles"]["run"], result["cache"]["remote"]["damaged"]) == (4, 6)
    assert "damaged" in warning
    result, warnings = build(machine("third"), filled)
    assert (result["compiles"]["run"], warnings) == (0, [])


def test_a_server_with_its_own_certificate_that_then_stops(machine, first, build, tmp_path):
    certificate = own_certificate(tmp_path)
    with running_minio(tmp_path / "minio", certificate) as server:
        env = cache_in(server, server.new_bucket())
        _, (warning,) = build(first, env)
        assert "AWS_CA_BUNDLE" in warning
        env |= {"AWS_CA_BUNDLE": certificate, "KBUILD_REMOTE_CACHE_PATIENCE": 0}
        project, gate = machine("second"), Gate(tmp_path, "c.cpp")
        with project.start("build", "--variant", PLAIN, "--json", env=env | gate.env) as running:
            gate.wait_for(running)
            server.stop()
            gate.open()
            output, errors = running.communicate()
    assert (running.returncode, len(warnings_in(errors))) == (0, 1), errors
    assert json.loads(output)["cache"]["remote"]["hits"] == 0 and "certificate" not in errors
    assert project.tree() == first.tree()

    result, (warning,) = build(machine("third"), env)
    assert result["cache"]["remote"]["unreachable"] == 6
    assert "goes on without the remote cache" in warning and server.url in warning


@pytest.mark.parametrize("url", ["s3://", "s3://id:secret@bucket/x", "s3://bucket/a/../b"])
def test_a_url_that_names_no_place(first, minio, url):
    assert "secret" not in first.fail("build", "--remote-cache", url, env=minio.env, status=2)


def test_shards_by_hand_and_on_slurm(machine, minio, bucket, slurm, build):
    env = cache_in(minio, bucket) | minio.session("s3:GetObject", "s3:PutObject")
    assert machine("shard").build(PLAIN, "--shard=1/2", env=env)["compiles"]["run"] == 2
    result, warnings = build(machine("submitter"), env | slurm, *ON_SLURM, "--shards=2")
    assert (result["slurm"]["compiles_run"], result["compiles"]["run"], warnings) == (2, 0, [])


def test_a_download_from_a_bucket(machine, minio, bucket, tmp_path):
    """The pinned hash is wrong, so that the error tells what arrived."""
    project = machine("one")
    project.kbuild("lock", "--variant", PLAIN)
    lock = json.loads((project.path / "kbuild.lock").read_text())
    package = {"source": "deb", "name": "x", "version": "1", "file": "pool/c++.deb"}
    lock["layers"]["gcc-14"] = [{**package, "sha256": 64 * "0"}]
    project.write({"kbuild.lock": json.dumps(lock)})
    minio.request("PUT", f"{bucket}/{quote('debian/pool/c++.deb')}", "the package")
    # This leaves the bucket as the only mirror.
    write_program(tmp_path / "bin/apt-get", "")
    project.env |= {**minio.env, "PATH": f"{tmp_path}/bin:{os.environ['PATH']}"}
    project.env["KBUILD_DEBIAN_MIRROR"] = f"s3://{bucket}/debian"

    def error(env):
        return project.fail("toolchain", "fetch", "--variant", PLAIN, env=env)

    for env in ({}, {"AWS_REGION": None, **minio.session("s3:GetObject")}):
        assert hashlib.sha256(b"the package").hexdigest() in error(env)
    with Front(minio.url) as front:
        front.fault = refuse_path_style
        env = {"AWS_ENDPOINT_URL_S3": f"http://localhost:{front.server_port}"}
        assert hashlib.sha256(b"the package").hexdigest() in error(env)
    refused = error({"AWS_SECRET_ACCESS_KEY": "a-mistaken-secret"})
    assert "SignatureDoesNotMatch" in refused and "mistaken" not in refused
    assert "NoSuchKey" in error({"KBUILD_DEBIAN_MIRROR": f"s3://{bucket}"})
