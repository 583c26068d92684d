"""Writes kernel projects and runs the real kbuild on them."""

import contextlib
import ctypes
import functools
import hashlib
import io
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import textwrap
import time
import venv
from pathlib import Path

import tomllib

ROOT = Path(__file__).resolve().parents[2]
KBUILD = ROOT / "build/bin/kbuild"
WITH_PACKAGE = {"PYTHONPATH": ROOT / "build/python", "PYTHONDONTWRITEBYTECODE": 1}
BWRAP = shutil.which("bwrap") or ROOT / "build/libexec/kbuild/bwrap"
SUPERVISOR = ROOT / "build/libexec/kbuild/kbuild-supervisor"

CPU = "torch213-cxx11-cpu-x86_64-linux"
CUDA = "torch213-cxx11-cu130-x86_64-linux"
OLD_CUDA = "torch213-cxx11-cu126-x86_64-linux"
NEW_CUDA = "torch213-cxx11-cu132-x86_64-linux"
EARLIER_CUDA = "torch212-cxx11-cu130-x86_64-linux"
ROCM = "torch29-cxx11-rocm64-x86_64-linux"
ROCM7 = "torch213-cxx11-rocm72-x86_64-linux"
PLAIN = "library-cpu-x86_64-linux"
ARM_CPU = "torch210-cxx11-cpu-aarch64-linux"
ARM_CUDA = "library-cu130-aarch64-linux"
# One variant for each CUDA toolkit in the catalog.
TOOLKITS = [
    f"library-{name}-x86_64-linux"
    for name in tomllib.loads((ROOT / "catalog/matrix.toml").read_text())["compute"]
    if name.startswith("cu")
]

GENERAL = """
[general]
name = "demo"
edition = 5
version = 1
license = "MIT"
backends = ["cpu", "cuda", "rocm"]
"""

# No Torch header, so it compiles in a fraction of a second.
BINDING = '#include "registration.h"\nREGISTER_EXTENSION(TORCH_EXTENSION_NAME)\n'

GPU_SOURCE = """
#include <cuda_runtime.h>
__global__ void NAME_kernel(float* x) { x[threadIdx.x] *= 2; }
void NAME(float* x, cudaStream_t stream) { NAME_kernel<<<1, 32, 0, stream>>>(x); }
"""


def gpu_source(name="twice"):
    return GPU_SOURCE.replace("NAME", name)


def returning(expression, prelude=""):
    """A source whose result Project.answer reads."""
    return f'{prelude}\nextern "C" int answer() {{ return {expression}; }}\n'


def kernel(name, backend, src, **keys):
    """A [kernel.*] table. Underscores in keys stand for dashes."""
    table = {"backend": backend, "depends": [], "src": src, **keys}
    lines = [f"{key.replace('_', '-')} = {json.dumps(value)}" for key, value in table.items()]
    return f"\n[kernel.{json.dumps(name)}]\n" + "\n".join(lines) + "\n"


def environment_with(changes):
    """None removes a variable."""
    merged = {**os.environ, **changes}
    return {name: str(value) for name, value in merged.items() if value is not None}


def run(*argv, env=None, status=0, **options):
    environment = environment_with(env or {})
    result = subprocess.run(
        argv, env=environment, capture_output=True, text=True, errors="replace", **options
    )
    # These come only when the machine is slow.
    result.stderr = re.sub(r"^still .*\n", "", result.stderr, flags=re.MULTILINE)
    assert result.returncode == status, f"{argv}\n{result.stdout}\n{result.stderr}"
    return result


@functools.cache
def has_namespaces():
    argv = [BWRAP, "--unshare-all", "--unshare-user", "--dev-bind", "/", "/", "true"]
    return subprocess.run(argv, capture_output=True).returncode == 0


def run_python(code, *arguments, **options):
    return run(sys.executable, "-B", "-c", textwrap.dedent(code), *arguments, **options).stdout


def venv_with_torch(folder):
    """A new environment that also sees the tests' Torch. Gives its Python."""
    venv.create(folder, with_pip=True)
    (packages,) = folder.glob("lib/*/site-packages")
    (packages / "torch.pth").write_text(sysconfig.get_path("purelib"))
    return folder / "bin/python"


def write_program(path, body):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


def wrapped_sandbox(folder, body, programs="bin"):
    """Variables under which the shell text `body` comes before each sandbox, of either runner.

    To act after the sandbox too, the text calls `(sandbox "$@")` and then exits.
    """
    # The supervisor gets the command's variables, of which the shell replaces PWD.
    for name, start in {
        "bwrap": f"exec {shlex.quote(str(BWRAP))}",
        "kbuild-supervisor": f"PWD=$3; exec {shlex.quote(str(SUPERVISOR))}",
    }.items():
        lines = [
            f"given=$PATH PATH={os.defpath}",
            f'sandbox() {{ PATH=$given; {start} "$@"; }}',
            body,
            'sandbox "$@"',
        ]
        write_program(folder / programs / name, "\n".join(lines))
    return {"PATH": f"{folder}/{programs}:{os.environ['PATH']}"}


def failing_once(folder, program):
    """Variables under which the first step that runs `program` blames the source."""
    fail = "echo '/project/src/k.cu(1): error: injected'; exit 1"
    once = f"mkdir {folder}/has-failed 2>/dev/null && {{ {fail}; }}"
    return wrapped_sandbox(folder, f'case "$*" in *"{program} -"*) {once};; esac')


def snapshot(folder):
    return {
        str(path.relative_to(folder)): path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file()
    }


def wait_until(condition, *processes):
    """Fails if one of `processes` ends first. The deadline only keeps a fault from hanging."""
    deadline = time.monotonic() + 300
    while not condition():
        assert all(process.poll() is None for process in processes), "a process ended too early"
        assert time.monotonic() < deadline
        time.sleep(0.02)


def tar_of(files, links=None):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, target in (links or {}).items():
            member = tarfile.TarInfo(name)
            member.type, member.linkname = tarfile.SYMTYPE, str(target)
            archive.addfile(member)
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return buffer.getvalue()


def dependency(url, archive, name="extra"):
    """A table of kbuild.toml."""
    return f'[dependency.{name}]\nurl = "{url}"\nsha256 = "{hashlib.sha256(archive).hexdigest()}"\n'


def serve_dependency(server, archive, name="extra"):
    (server.folder / f"{name}.tar").write_bytes(archive)
    return dependency(f"{server.url}/{name}.tar", archive, name)


class Gate:
    """Holds each sandboxed command that has `word` in its arguments until open() is called."""

    def __init__(self, folder, word):
        self.reached, self.opened = folder / "gate-reached", folder / "gate-opened"
        word, reached, opened = map(shlex.quote, map(str, (word, self.reached, self.opened)))
        wait = f"echo $$ > {reached}; until [ -e {opened} ]; do sleep 0.02; done"
        self.env = wrapped_sandbox(folder, f'case "$*" in *{word}*) {wait};; esac', "gate")

    def wait_for(self, process):
        wait_until(self.reached.exists, process)

    def open(self):
        self.opened.touch()


class Project:
    def __init__(self, path, env):
        self.path = path
        self.env = env
        path.mkdir(parents=True, exist_ok=True)

    def write(self, files):
        for name, text in files.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_text(text)
        return self

    def edit(self, name, old, new):
        text = (self.path / name).read_text()
        assert old in text
        self.write({name: text.replace(old, new)})

    def torch(self, kernels, files):
        spec = GENERAL + '[torch]\nsrc = ["torch-ext/binding.cpp"]\n' + kernels
        fixed = {"torch-ext/binding.cpp": BINDING, "torch-ext/demo/__init__.py": ""}
        return self.write({"build.toml": spec, **fixed, **files})

    def library(self, kernels, files):
        """A [library] project: its result loads without importing Torch."""
        return self.write({"build.toml": GENERAL + "[library]\n" + kernels, **files})

    def example(self, name):
        leftovers = shutil.ignore_patterns("build", "kbuild.lock")
        shutil.copytree(
            ROOT / "build-specs" / name, self.path, dirs_exist_ok=True, ignore=leftovers
        )
        return self

    def kbuild(self, *arguments, env=None, **options):
        return run(KBUILD, *arguments, env={**self.env, **(env or {})}, cwd=self.path, **options)

    @contextlib.contextmanager
    def start(self, *arguments, env=None):
        environment = environment_with({**self.env, **(env or {})})
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen([KBUILD, *arguments], env=environment, cwd=self.path, **pipes) as job:
            try:
                yield job
            finally:
                job.terminate()

    def tree(self):
        return snapshot(self.path / "build")

    def json(self, *arguments, **options):
        return json.loads(self.kbuild(*arguments, "--json", **options).stdout)

    def build(self, variant, *arguments, **options):
        return self.json("build", "--variant", variant, *arguments, **options)

    def fail(self, *arguments, status=1, **options):
        return self.kbuild(*arguments, status=status, **options).stderr

    def shared_object(self, variant):
        (path,) = (self.path / "build" / variant).glob("*.so")
        return path

    def metadata(self, variant):
        return json.loads((self.path / "build" / variant / "metadata.json").read_text())

    def answer(self):
        """Calls answer() in the [library] build. The loader would reuse a path it has seen."""
        copy = self.path.parent / f"loaded-{os.urandom(8).hex()}.so"
        shutil.copy(self.shared_object(PLAIN), copy)
        return ctypes.CDLL(str(copy)).answer()

    def pin_to_archive(self, server, layer, files):
        """For a layer whose repository CI may not reach."""
        archive = tar_of(files)
        (server.folder / layer).write_bytes(archive)
        pin = {"url": f"{server.url}/{layer}", "sha256": hashlib.sha256(archive).hexdigest()}
        lock = json.loads((self.path / "kbuild.lock").read_text())
        assert layer in lock["layers"]
        lock["layers"][layer] = [{"source": "url", "name": "stand-in", "version": "0", **pin}]
        self.write({"kbuild.lock": json.dumps(lock)})

    def git(self, *arguments):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.org"]
        return run("git", *identity, *arguments, cwd=self.path).stdout.strip()

    def commit(self):
        if not (self.path / ".git").exists():
            self.git("init", "--quiet")
        self.git("add", "--all", ":!build")
        self.git("commit", "--quiet", "--allow-empty", "--no-gpg-sign", "--message", "change")
        return self.git("rev-parse", "HEAD")
