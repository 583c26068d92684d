"""A remote cache keeps filling through throttling and outages, on HTTP and on S3 alike."""

import json
import signal
import time

import pytest
from fronts import Front, Refusal
from harness import PLAIN, Gate, kernel, wait_until

BUILD = ("build", "--variant", PLAIN, "--json")


@pytest.fixture(params=["nginx", "minio"])
def front(request):
    """Its `env` leads kbuild to an empty cache behind it."""
    server = request.getfixturevalue(request.param)
    with Front(server.url) as front:
        front.env = {"KBUILD_REMOTE_CACHE": front.url, "no_proxy": "127.0.0.1"}
        if request.param == "minio":
            front.env = {**server.env, "AWS_ENDPOINT_URL_S3": front.url}
            front.env["KBUILD_REMOTE_CACHE"] = f"s3://{server.new_bucket()}"
        yield front


on_http = pytest.mark.parametrize("front", ["nginx"], indirect=True)


def build(project, front, *options, **variables):
    """Gives the remote cache's counts, and what was printed."""
    result = project.kbuild(*BUILD, *options, env=front.env | variables)
    return json.loads(result.stdout)["cache"]["remote"], result.stderr


def assert_filled(machine, front):
    front.fault = lambda _: None
    counts, _ = build(machine("reader"), front)
    assert (counts["hits"], counts["misses"]) == (6, 0)


def test_each_key_is_written_once(make_project, tmp_path, front):
    """The steps of a GPU source have files in common, also from one machine to the next."""
    for name in ("first", "second"):
        source = f"__global__ void {name}(float* x) {{ *x = 1; }}"
        project = make_project(tmp_path / name)
        project.library(kernel("k", "cuda", ["k.cu"]), {"k.cu": source})
        result = project.build("library-cu130-x86_64-linux", "--gpu-arch=9.0", env=front.env)
        assert result["cache"]["remote"]["uploads"] > 3
    assert len(front.written()) == len(set(front.written()))


@pytest.mark.parametrize(
    "refusal", [Refusal(429, retry_after="0"), Refusal(503), Refusal(500), Refusal(None)], ids=str
)
def test_a_run_of_refused_writes(machine, front, refusal):
    def fault(request):
        return refusal if request.method == "PUT" and len(front.refused) < 5 else None

    front.fault = fault
    counts, printed = build(machine("writer"), front)
    assert (counts["uploads"], counts["failed_uploads"], len(front.refused)) == (6, 0, 5)
    assert "warning" not in printed and len(front.written()) == len(set(front.written()))
    assert_filled(machine, front)


@on_http
def test_throttled_look_ups_still_hit(machine, front):
    build(machine("writer"), front)
    front.fault = lambda _: Refusal(429) if len(front.refused) < 3 else None
    counts, printed = build(machine("second"), front)
    assert counts["hits"] == 6 and "warning" not in printed


@on_http
def test_a_look_up_waits_while_the_cache_serves_others(machine, front):
    build(machine("writer"), front)
    configured = len(front.passed) + 4

    def refusals_of_the_first():
        return sum(request.path == front.refused[0].path for request in front.refused)

    def fault(request):
        """The first compile is refused five times, and the others pass after its first two."""
        is_first = not front.refused or request.path == front.refused[0].path
        is_held = refusals_of_the_first() < (5 if is_first else 2)
        return Refusal(429) if len(front.passed) >= configured and is_held else None

    front.fault = fault
    counts, printed = build(machine("second"), front)
    assert (counts["hits"], refusals_of_the_first()) == (6, 5) and "warning" not in printed


@on_http
def test_a_rate_limit_that_outlasts_the_patience(machine, front):
    """At five a second, the 24 writes take twice as long."""
    written = [0.0]

    def fault(request):
        if request.method == "PUT":
            if time.monotonic() < written[-1] + 0.2:
                return Refusal(429)
            written.append(time.monotonic())
        return None

    project = machine("writer")
    project.build(PLAIN)
    front.fault = fault
    counts, _ = build(project, front, KBUILD_REMOTE_CACHE_PATIENCE=2)
    assert (counts["uploads"], counts["failed_uploads"]) == (6, 0)


@on_http
@pytest.mark.parametrize("status, methods", [(503, "GET HEAD PUT"), (500, "PUT")])
def test_a_no_op_does_not_wait_out_an_outage(machine, front, status, methods):
    project = machine("writer")
    project.build(PLAIN)
    front.fault = lambda request: Refusal(status) if request.method in methods else None
    counts, _ = build(project, front, KBUILD_REMOTE_CACHE_PATIENCE=60)
    assert counts["failed_uploads"] == 6 and len(front.refused) <= 6 + 5


@on_http
def test_a_dev_build_leaves_the_cache_alone(machine, front):
    machine("writer").build(PLAIN, "--dev", env=front.env)
    assert not front.passed


@on_http
@pytest.mark.parametrize("refusal", [Refusal(None), Refusal(403)], ids=str)
def test_an_outage_that_ends_during_the_build(machine, front, tmp_path, refusal):
    front.fault, gate = lambda _: refusal, Gate(tmp_path, "c.cpp")
    with machine("writer").start(*BUILD, env=front.env | gate.env) as running:
        gate.wait_for(running)
        front.fault = lambda _: None
        wait_until(front.written, running)
        gate.open()
        output, printed = running.communicate()
    counts = json.loads(output)["cache"]["remote"]
    # The look-up of the link came after the outage.
    assert 0 < counts["unreachable"] < counts["misses"], printed
    assert (counts["uploads"], counts["failed_uploads"], printed.count("warning")) == (6, 0, 1)
    assert_filled(machine, front)


@on_http
@pytest.mark.parametrize("retry_after", [None, "3600", "Fri, 31 Dec 2100 23:59:59 GMT"])
def test_a_build_ends_while_the_cache_stays_busy(machine, front, retry_after):
    refusal = Refusal(503, retry_after=retry_after)
    front.fault = lambda request: refusal if request.method == "PUT" else None
    project = machine("writer")
    counts, printed = build(project, front, KBUILD_REMOTE_CACHE_PATIENCE=1)
    assert counts["failed_uploads"] == 6
    assert "warning: 6 results did not reach the remote cache: PUT" in printed
    if retry_after:
        assert len(front.refused) == len({request.path for request in front.refused})
        assert "asks to wait" in printed
    front.fault = lambda _: None
    assert build(project, front)[0]["uploads"] == 6


@on_http
def test_a_result_that_always_fails_holds_up_no_other(machine, front):
    def fault(request):
        """It is the first that is written."""
        first = front.refused[0] if front.refused else request
        return Refusal(502) if (request.method, request.path) == ("PUT", first.path) else None

    front.fault = fault
    counts, printed = build(machine("writer"), front, KBUILD_REMOTE_CACHE_PATIENCE=3)
    assert (counts["uploads"], counts["failed_uploads"]) == (5, 1)
    assert "1 result did not reach" in printed and "status 502" in printed


@on_http
def test_ctrl_c_ends_the_wait(machine, front):
    front.fault = lambda request: Refusal(429, retry_after="900") if request.size else None
    env = front.env | {"KBUILD_REMOTE_CACHE_PATIENCE": 1000}
    with machine("writer").start(*BUILD, env=env) as running:
        assert any("] link" in line for line in running.stderr)
        running.send_signal(signal.SIGINT)
        assert running.wait() == 130
