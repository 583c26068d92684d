"""Downloads wait out a server's faults, resume, and honour proxies and the host's certificates."""

import bz2
import contextlib
import email.utils
import hashlib
import http.server
import json
import os
import re
import ssl
import threading
import time

import pytest
from harness import BWRAP, KBUILD, PLAIN, dependency, kernel, returning, run, tar_of
from servers import free_ports, own_certificate

ARCHIVE = tar_of({"include/extra.h": "#define EXTRA 5\n"})
FETCH = ("toolchain", "fetch", "--variant", PLAIN)
BUNDLE_VARIABLES = ("SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "PIP_CERT")
FEDORA_BUNDLE = "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem"


@contextlib.contextmanager
def serving(faults=(), ranges=True, certificate=None, port=0):
    """Serves ARCHIVE at any path, after one answer for each fault.

    A fault is "cut", a status, or a status and its Retry-After.
    """
    faults, seen = iter(faults), []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            start = int(self.headers.get("Range", "bytes=0-")[6:-1])
            seen.append((self.path, start))
            fault = next(faults, None)
            if isinstance(fault, int):
                return self.send_error(fault)
            if isinstance(fault, tuple):
                self.send_response(fault[0])
                self.send_header("Retry-After", fault[1])
                return self.end_headers()
            start *= ranges
            self.send_response(206 if start else 200)
            self.send_header("Content-Length", str(len(ARCHIVE) - start))
            if start:
                self.send_header(
                    "Content-Range", f"bytes {start}-{len(ARCHIVE) - 1}/{len(ARCHIVE)}"
                )
            self.end_headers()
            self.wfile.write(ARCHIVE[start : start + 1000 if fault else None])

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", port), Handler) as httpd:
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            httpd.socket = context.wrap_socket(httpd.socket, server_side=True)
        threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
        yield f"127.0.0.1:{httpd.server_port}", seen
        httpd.shutdown()


def needing(project, url):
    files = {"k.cpp": returning(1), "kbuild.toml": dependency(url, ARCHIVE)}
    return project.library(kernel("k", "cpu", ["k.cpp"]), files)


def fetch(project, url, **options):
    return needing(project, url).kbuild(*FETCH, **options)


def needing_a_package(project, source, url):
    """Has micromamba or pip fetch a file from `url`."""
    needing(project, url).write({"kbuild.toml": ""}).kbuild("lock", "--variant", PLAIN)
    lock = json.loads((project.path / "kbuild.lock").read_text())
    package = {**lock["layers"]["gcc-14"][0], "sha256": 64 * "0", "size": len(ARCHIVE)}
    if source == "wheel":
        package = {"source": source, "name": "x", "version": "1", "file": "x-1-py3-none-any.whl"}
        package |= {"build": "py3-none-any", "sha256": 64 * "0"}
    lock["layers"]["gcc-14"] = [package]
    project.write({"kbuild.lock": json.dumps(lock)})
    settings = f"channel_alias: {url}\n"
    project.write({"../condarc.yaml": settings})
    project.env |= {
        "CONDARC": project.path.parent / "condarc.yaml",
        "MAMBA_RETRY_TIMEOUT": 0,
        "PIP_CONFIG_FILE": os.devnull,
        "PIP_INDEX_URL": url,
        "PIP_EXTRA_INDEX_URL": None,
        "PIP_FIND_LINKS": None,
        "PIP_RETRIES": 0,
    }
    return project


def confined(project, *confinement, status=0):
    return run(
        *confinement, KBUILD, *FETCH, env=project.env, cwd=project.path, status=status
    ).stderr


@pytest.mark.parametrize(
    ("faults", "ranges", "starts", "status"),
    [
        (["cut", 503, "cut"], True, [0, 1000, 1000, 2000], 0),
        (["cut"], False, [0, 1000, 0], 0),
        ([404], True, [0], 1),
    ],
)
def test_retries(project, faults, ranges, starts, status):
    with serving(faults, ranges) as (address, seen):
        fetch(project, f"http://{address}/extra.tar", status=status)
    assert [start for _, start in seen] == starts


def test_a_server_that_is_down_is_waited_for(project):
    (port,) = free_ports(1)
    with needing(project, f"http://127.0.0.1:{port}/extra.tar").start(*FETCH) as process:
        assert any("trying again" in line for line in process.stderr)
        with serving(port=port) as (_, seen):
            assert (process.wait(), len(seen)) == (0, 1)


def test_patience_has_an_end(project):
    with serving(99 * [503]) as (address, _):
        needing(project, f"http://{address}/extra.tar")
        error = project.fail(*FETCH, env={"KBUILD_DOWNLOAD_PATIENCE": 1})
        assert "status 503" in error and "raise KBUILD_DOWNLOAD_PATIENCE" in error
        error = project.fail(*FETCH, env={"KBUILD_DOWNLOAD_PATIENCE": "1m"}, status=2)
        assert "a number of seconds" in error


def test_retry_after(project):
    def first_notice(url):
        with needing(project, url).start(*FETCH) as process:
            return next(line for line in process.stderr if "trying again" in line)

    date = email.utils.formatdate(time.time() + 599, usegmt=True)
    faults = [(429, "200"), (503, date), (429, "3600"), (429, "2")]
    with serving(faults) as (address, seen):
        url = f"http://{address}/extra.tar"
        assert "status 429; trying again in 200 s" in first_notice(url)
        assert re.search(r"status 503; trying again in \d\d\d s", first_notice(url))
        assert "asks to wait 3600 s" in fetch(project, url, status=1).stderr
        assert "trying again in 2 s" in fetch(project, url).stderr
    assert len(seen) == 5


@pytest.mark.parametrize("source", ["conda", "wheel"])
def test_a_package_client_is_run_again_until_its_server_is_back(project, source):
    is_back = threading.Event()
    with (
        serving(iter(lambda: 404 if is_back.is_set() else 503, None)) as (address, seen),
        needing_a_package(project, source, f"http://{address}").start(*FETCH) as process,
    ):
        assert any("status 503; trying again" in line for line in process.stderr)
        is_back.set()
        asked = len(seen)
        # A file that the server lacks is not waited for.
        assert process.wait() == 1 and len(seen) > asked


@pytest.mark.needs_namespaces
@pytest.mark.parametrize("source", ["url", "conda", "wheel"])
def test_a_machine_without_a_network_is_not_kept_waiting(project, source):
    url = "http://127.0.0.1:9/extra.tar"
    needing(project, url) if source == "url" else needing_a_package(project, source, url)
    # Not even loopback is up in there.
    error = confined(project, "unshare", "--user", "--map-root-user", "--net", status=1)
    assert "trying again" not in error
    assert {"url": "connect", "conda": "connect", "wheel": "pip"}[source] in error


@pytest.mark.parametrize(
    "setting", ["channel_alias: URL", "mirrored_channels: {conda-forge: [URL]}"]
)
def test_a_layer_comes_whole_from_a_conda_mirror(project, server, setting):
    fields = {"name": "x", "version": "1", "build": "0"}
    index = json.dumps({**fields, "build_number": 0})
    files = {"info/index.json": index, "info/files": "include/x.h\n", "include/x.h": "whole"}
    archive = bz2.compress(tar_of(files))
    folder = server.folder / ("conda-forge" if "alias" in setting else "") / "linux-64"
    folder.mkdir(parents=True)
    (folder / "x-1-0.tar.bz2").write_bytes(archive)
    needing_a_package(project, "conda", server.url)
    project.write({"../condarc.yaml": setting.replace("URL", f"'{server.url}'")})
    lock = json.loads((project.path / "kbuild.lock").read_text())
    fields |= {"file": "linux-64/x-1-0.tar.bz2", "sha256": hashlib.sha256(archive).hexdigest()}
    lock["layers"]["gcc-14"][0] |= {**fields, "size": len(archive)}
    project.write({"kbuild.lock": json.dumps(lock)})
    # The mirror lacks the next layer.
    assert "the layer manylinux-gcc-14" in project.fail(*FETCH)
    (header,) = project.env["KBUILD_HOME"].glob("v1/layers/*/root/include/x.h")
    assert header.read_text() == "whole"
    assert sum("x-1-0" in path for path in server.requests) == 1


def test_a_proxy(project):
    with serving() as (origin, direct), serving() as (proxy, proxied):
        env = {"http_proxy": f"http://{proxy}", "no_proxy": None, "NO_PROXY": None}
        fetch(project, f"http://{origin}/extra.tar", env=env)
    assert (direct, proxied) == ([], [(f"http://{origin}/extra.tar", 0)])


def test_a_company_s_certificate(project, tmp_path):
    pem = own_certificate(tmp_path)
    with serving(certificate=pem) as (address, _):
        url = f"https://{address}/extra.tar"
        assert "SSL_CERT_FILE" in fetch(project, url, status=1).stderr
        fetch(project, url, env={"SSL_CERT_FILE": pem, "CURL_CA_BUNDLE": None})


@pytest.mark.needs_namespaces
@pytest.mark.parametrize(
    ("bundle", "source"),
    [
        ("/etc/ssl/certs/ca-certificates.crt", "url"),
        ("/etc/pki/tls/certs/ca-bundle.crt", "url"),
        *((FEDORA_BUNDLE, source) for source in ("url", "conda", "wheel")),
    ],
)
def test_the_host_s_certificates_are_found(project, tmp_path, bundle, source):
    pem = own_certificate(tmp_path)
    project.env |= dict.fromkeys(BUNDLE_VARIABLES)
    host = (BWRAP, "--dev-bind", "/", "/", "--tmpfs", "/etc")
    with serving([404], certificate=pem) as (address, seen):
        url = f"https://{address}/extra.tar"
        needing(project, url) if source == "url" else needing_a_package(project, source, url)
        error = confined(project, *host, status=1)
        assert not seen and (source != "url" or "Install ca-certificates" in error)
        confined(project, *host, "--ro-bind", pem, bundle, status=1)
        assert seen


def test_too_little_space_is_stated_before_any_download(project, server):
    project.library(kernel("k", "cpu", ["k.cpp"]), {"k.cpp": ""}).kbuild("lock", "--variant", PLAIN)
    lock = json.loads((project.path / "kbuild.lock").read_text())
    package = {"source": "url", "name": "huge", "version": "1", "url": f"{server.url}/huge.tar"}
    lock["layers"]["gcc-14"] = [{**package, "sha256": 64 * "0", "size": 10**15}]
    project.write({"kbuild.lock": json.dumps(lock)})
    assert "need about 7000000.0 GB" in project.fail("build", "--variant", PLAIN)
    assert server.requests == []
