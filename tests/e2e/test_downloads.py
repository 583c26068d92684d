"""Downloads retry, resume, and honour proxies and a company's certificates."""

import contextlib
import http.server
import json
import ssl
import threading

import pytest
from harness import PLAIN, dependency, kernel, returning, run, tar_of

ARCHIVE = tar_of({"include/extra.h": "#define EXTRA 5\n"})


@contextlib.contextmanager
def serving(faults=(), ranges=True, certificate=None):
    """Serves ARCHIVE at any path, after one answer for each fault: a status, or "cut"."""
    faults, seen = list(faults), []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            start = int(self.headers.get("Range", "bytes=0-")[6:-1])
            seen.append((self.path, start))
            fault = faults.pop(0) if faults else None
            if isinstance(fault, int):
                return self.send_error(fault)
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

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as httpd:
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            httpd.socket = context.wrap_socket(httpd.socket, server_side=True)
        threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
        yield f"127.0.0.1:{httpd.server_port}", seen
        httpd.shutdown()


def fetch(project, url, **options):
    files = {"k.cpp": returning(1), "kbuild.toml": dependency(url, ARCHIVE)}
    project.library(kernel("k", "cpu", ["k.cpp"]), files)
    return project.kbuild("toolchain", "fetch", "--variant", PLAIN, **options)


@pytest.mark.parametrize(
    ("faults", "ranges", "starts", "status"),
    [
        (["cut", 503, "cut"], True, [0, 1000, 1000, 2000], 0),
        (["cut"], False, [0, 1000, 0], 0),
        ([404], True, [0], 1),
        (9 * [503], True, 5 * [0], 1),
    ],
)
def test_retries(project, faults, ranges, starts, status):
    with serving(faults, ranges) as (address, seen):
        fetch(project, f"http://{address}/extra.tar", status=status)
    assert [start for _, start in seen] == starts


def test_a_proxy(project):
    with serving() as (origin, direct), serving() as (proxy, proxied):
        env = {"http_proxy": f"http://{proxy}", "no_proxy": None, "NO_PROXY": None}
        fetch(project, f"http://{origin}/extra.tar", env=env)
    assert (direct, proxied) == ([], [(f"http://{origin}/extra.tar", 0)])


def test_a_company_s_certificate(project, tmp_path):
    pem = tmp_path / "company.pem"
    request = "req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    run("openssl", *request.split(), "-keyout", pem, "-out", pem)
    with serving(certificate=pem) as (address, _):
        url = f"https://{address}/extra.tar"
        assert "SSL_CERT_FILE" in fetch(project, url, status=1).stderr
        fetch(project, url, env={"SSL_CERT_FILE": pem, "CURL_CA_BUNDLE": None})


def test_too_little_space_is_stated_before_any_download(project, server):
    project.library(kernel("k", "cpu", ["k.cpp"]), {"k.cpp": ""}).kbuild("lock", "--variant", PLAIN)
    lock = json.loads((project.path / "kbuild.lock").read_text())
    package = {"source": "url", "name": "huge", "version": "1", "url": f"{server.url}/huge.tar"}
    lock["layers"]["gcc-14"] = [{**package, "sha256": 64 * "0", "size": 10**15}]
    project.write({"kbuild.lock": json.dumps(lock)})
    assert "need about 7000000.0 GB" in project.fail("build", "--variant", PLAIN)
    assert server.requests == []
