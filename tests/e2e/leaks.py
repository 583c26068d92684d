"""Made-up secrets, servers that note what they are sent, and a search through any encoding."""

import base64
import bz2
import contextlib
import gzip
import http.server
import io
import os
import re
import subprocess
import tarfile
import zipfile
from urllib.parse import unquote_to_bytes

import pytest
from harness import GENERAL, PLAIN, Project, dependency, kernel, returning, tar_of
from servers import web_server

ARCHIVE = tar_of({"include/extra.h": "#define EXTRA 5\n"})
FETCH = ("toolchain", "fetch", "--variant", PLAIN)
SPEC = GENERAL.replace(', "cuda", "rocm"', "") + '[general.hub]\nrepo-id = "org/demo"\n'
SDIST = "import kbuild.backend; kbuild.backend.build_sdist('sdist')"


UNPACKERS = {
    b"\x1f\x8b\x08": gzip.decompress,
    b"BZh9": bz2.decompress,
    b"\x28\xb5\x2f\xfd": lambda data: subprocess.check_output(["zstd", "-dc"], input=data),
}


def contents(data):
    """The bytes, and all that is packed in them."""
    yield data
    for magic, unpack in UNPACKERS.items():
        if data.startswith(magic):
            yield from contents(unpack(data))
    if data.startswith(b"PK\3\4"):
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            for name in archive.namelist():
                yield from contents(archive.read(name))
    elif data[257:262] == b"ustar":
        with tarfile.open(fileobj=io.BytesIO(data)) as archive:
            for member in filter(tarfile.TarInfo.isfile, archive):
                yield from contents(archive.extractfile(member).read())


def spellings(secret):
    """Its base64 depends on how many bytes come before it."""
    plain = secret.encode()
    shifted = [plain[skip:] for skip in range(3)]
    return [plain, *(base64.b64encode(part[: len(part) // 3 * 3]) for part in shifted)]


class Secrets(dict):
    """Makes up another secret for each place."""

    def __missing__(self, place):
        self[place] = "z" + os.urandom(9).hex()
        return self[place]

    def found_in(self, data):
        texts = [text for part in contents(data) for text in (part, unquote_to_bytes(part))]
        return {
            place
            for place, secret in self.items()
            if any(spelling in text for spelling in spellings(secret) for text in texts)
        }


class Recorder(http.server.BaseHTTPRequestHandler):
    def serve(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = f"{self.requestline}\n{self.headers}".encode()
        self.server.received += [request, body]
        path, login = self.path.partition("?")[0], self.headers.get("Authorization")
        status, headers, content = 200, {}, b""
        if self.server.refuses or (self.server.wants_login and not login):
            status, headers, content = 401, {"WWW-Authenticate": 'Basic realm="x"'}, request
        elif self.server.moved_to:
            status, headers = 302, {"Location": self.server.moved_to + self.path}
        elif self.command == "PUT":
            self.server.files[path] = body
        elif path in self.server.files:
            content = self.server.files[path]
        else:
            status = 404
        self.send_response(status)
        for name, value in {"Content-Length": len(content), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        with contextlib.suppress(ConnectionError):
            self.wfile.write(b"" if self.command == "HEAD" else content)

    do_GET = do_HEAD = do_POST = do_PUT = do_CONNECT = serve

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def recorder(certificate=None):
    """Serves `files`, and keeps each request in `received`. A refusal quotes the request."""
    with web_server(Recorder, certificate) as server:
        server.files, server.received = {}, []
        server.refuses, server.wants_login, server.moved_to = False, False, None
        yield server


@pytest.fixture
def secrets():
    return Secrets()


@pytest.fixture
def user(project, tmp_path):
    """Has a home of its own, and none of this machine's settings for the network."""
    pattern = (
        r"(?i)(GIT|SSH|PIP|UV|CONDA|MAMBA|AWS)_.*|.*_proxy|NETRC|(CONDA|MAMBA)RC|CURL_CA_BUNDLE"
    )
    project.env |= dict.fromkeys(name for name in os.environ if re.fullmatch(pattern, name))
    project.home = Project(tmp_path / "user", {})
    project.env |= {"HOME": project.home.path, "XDG_CONFIG_HOME": None, "GIT_CONFIG_NOSYSTEM": 1}
    project.env |= {"KBUILD_DOWNLOAD_PATIENCE": 0, "KBUILD_MIRROR": None}
    return project.library(kernel("k", "cpu", ["k.cpp"]), {"k.cpp": returning(1)})


def archive_at(url):
    return dependency(f"{url}/absent.tar", ARCHIVE)


def repository_at(url):
    return f'[dependency.x]\ngit = "{url}/absent"\ncommit = "{"1" * 40}"\n'
