import functools
import http.server
import json
import os
import socketserver
import subprocess
import threading
from pathlib import Path

import pytest
from harness import (
    ARM_CPU,
    ARM_CUDA,
    CPU,
    CUDA,
    EARLIER_CUDA,
    KBUILD,
    NEW_CUDA,
    OLD_CUDA,
    PLAIN,
    ROCM,
    ROCM7,
    ROOT,
    SUPERVISOR,
    TOOLKITS,
    Project,
    kernel,
    run,
)
from prerequisites import require

pytest_plugins = ["prerequisites", "releases", "servers", "buckets", "pipelines", "leaks"]

OWN_SETTINGS = ("KBUILD_CACHE_", "KBUILD_REMOTE_", "KBUILD_RUNNER")
# From a developer's shell, these would hide the wheel's package or change what it builds.
PYTHON_SETTINGS = ("PYTHONPATH", "TORCH_CUDA_ARCH_LIST", "PYTORCH_ROCM_ARCH", "MAX_JOBS")


def pytest_configure():
    for name in list(os.environ):
        if name in PYTHON_SETTINGS or name.startswith(OWN_SETTINGS):
            del os.environ[name]


@pytest.fixture(scope="session")
def layers(tmp_path_factory):
    """Fetches the tests' toolchains into the user's store, and gives each layer's folder."""
    # Torch 2.9 lends its hipify to [library] and [tvm-ffi].
    names = (
        CPU,
        CUDA,
        OLD_CUDA,
        NEW_CUDA,
        EARLIER_CUDA,
        ROCM,
        ROCM7,
        ARM_CPU,
        ARM_CUDA,
        "torch29-cxx11-cpu-*",
        *TOOLKITS,
    )
    selection = [f"--variant={name}" for name in names]
    result = run(
        KBUILD, "toolchain", "fetch", "--json", *selection, cwd=tmp_path_factory.mktemp("x")
    )
    return {layer["name"]: Path(layer["path"]) for layer in json.loads(result.stdout)["layers"]}


@pytest.fixture(scope="session")
def make_project(layers):
    def make(folder, name="project"):
        """Its store starts with the fetched layers and an empty cache, and is its own."""
        stored = folder / "home/v1/layers"
        if not stored.exists():
            stored.mkdir(parents=True)
            for root in layers.values():
                (stored / root.parent.name).symlink_to(root.parent)
        return Project(folder / name, {"KBUILD_HOME": folder / "home"})

    return make


@pytest.fixture(scope="session")
def build_shim(make_project, tmp_path_factory):
    def build(name):
        """A library to preload, from a source in this folder."""
        table = kernel("k", "cpu", [name], cxx_flags=["-std=c++23"])
        files = {name: Path(__file__).with_name(name).read_text()}
        project = make_project(tmp_path_factory.mktemp("shim")).library(table, files)
        project.build(PLAIN)
        return project.shared_object(PLAIN)

    return build


@pytest.fixture(scope="session")
def tarball(tmp_path_factory):
    """From ci/dist, which also leaves the wheel beside it."""
    return Path(run(ROOT / "ci/dist", tmp_path_factory.mktemp("dist")).stdout.strip())


@pytest.fixture
def project(make_project, tmp_path):
    return make_project(tmp_path)


@pytest.fixture(params=[pytest.param("bubblewrap", marks=pytest.mark.needs_namespaces), "seccomp"])
def runner(request, monkeypatch):
    """Runs the test under each runner that needs no engine."""
    if request.param == "seccomp":
        require(int(run(SUPERVISOR, "--landlock-version").stdout), "this kernel has no Landlock")
    monkeypatch.setenv("KBUILD_RUNNER", request.param)
    return request.param


@pytest.fixture
def server(tmp_path):
    """Serves `server.folder` on loopback, and lists the paths asked for in `server.requests`."""

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *_):
            httpd.requests.append(self.path)

    folder = tmp_path / "served"
    folder.mkdir()
    handler = functools.partial(Handler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as httpd:
        httpd.folder, httpd.requests = folder, []
        httpd.url = f"http://127.0.0.1:{httpd.server_port}"
        threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
        yield httpd
        httpd.shutdown()


@pytest.fixture
def git_server(tmp_path):
    """A repository, and the URL at which git's own daemon serves it on loopback."""
    repository = Project(tmp_path / "repositories/lib", {})

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            daemon = ["git", "daemon", "--inetd", "--export-all", "--log-destination=none"]
            daemon.append(f"--base-path={repository.path.parent}")
            subprocess.run(daemon, stdin=self.request, stdout=self.request, check=False)

    with socketserver.TCPServer(("127.0.0.1", 0), Handler) as listener:
        threading.Thread(target=listener.serve_forever, args=(0.01,), daemon=True).start()
        yield repository, f"git://127.0.0.1:{listener.server_address[1]}/lib"
        listener.shutdown()
