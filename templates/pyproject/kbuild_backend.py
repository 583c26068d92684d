"""A build backend that has kbuild build the variant for the installed Torch, and packs it."""

from __future__ import annotations

import base64
import hashlib
import importlib
import json
import os
import shutil
import signal
import subprocess
import zipfile
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
SETTINGS = json.loads((HERE / "backend.json").read_text(encoding="utf-8"))
PROJECT = (HERE.parent / SETTINGS["project"]).resolve()

# Python files come from the sources, and _ops.py and the library from the build.
EDITABLE_PACKAGE = """\
__path__[:] = {built!r}
__import__(__name__ + "._ops")
__path__.insert(0, {package!r})
__file__ = __path__[0] + "/__init__.py"
with open(__file__, "rb") as _source:
    exec(compile(_source.read(), __file__, "exec"))
"""


def build_variant(config_settings: dict[str, Any] | None) -> Path:
    options = config_settings or {}
    installer = importlib.import_module("kbuild_installer")
    python, environment = installer.python_with_torch(options.get("python"))
    kbuild = SETTINGS["kbuild"] if Path(SETTINGS["kbuild"]).exists() else shutil.which("kbuild")
    command = [kbuild or "kbuild", "build", str(PROJECT), "--json", "--out", str(HERE / "build")]
    command += ["--for-python", python, "--torch-arch-list", *SETTINGS["arguments"]]
    command += [f"--{key}={options[key]}" for key in ("backend", "gpu-arch") if key in options]
    # While SIGCHLD is ignored, a failed build would seem to have the status zero.
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    report = subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE).stdout
    return Path(json.loads(report)["variants"][0]["path"])


def write_wheel(folder: str, package: dict[str, bytes], beside: dict[str, bytes]) -> str:
    name, version = SETTINGS["module"], SETTINGS["version"]
    tag = f"cp39-abi3-linux_{os.uname().machine}"
    info = f"{name}-{version}.dist-info"
    files = {f"{name}/{path}": data for path, data in package.items()} | beside
    files[f"{info}/METADATA"] = (
        f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n".encode()
    )
    files[f"{info}/WHEEL"] = f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n".encode()
    record = ""
    wheel_name = f"{name}-{version}-{tag}.whl"
    with zipfile.ZipFile(Path(folder, wheel_name), "w", zipfile.ZIP_DEFLATED) as wheel:
        for path, data in files.items():
            wheel.writestr(path, data)
            digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
            record += f'"{path}",sha256={digest},{len(data)}\n'
        wheel.writestr(f"{info}/RECORD", f"{record}{info}/RECORD,,\n")
    return wheel_name


def build_wheel(
    wheel_directory: str,
    config_settings: dict[str, Any] | None = None,
    metadata_directory: str | None = None,
) -> str:
    variant = build_variant(config_settings)
    paths = sorted(path for path in variant.rglob("*") if path.is_file() and path.suffix != ".pyc")
    files = {str(path.relative_to(variant)): path.read_bytes() for path in paths}
    # In the zip layout, the package's own is in the archive.
    files.setdefault("__init__.py", (HERE / "zip_package.py").read_bytes())
    return write_wheel(wheel_directory, files, {})


def build_editable(
    wheel_directory: str,
    config_settings: dict[str, Any] | None = None,
    metadata_directory: str | None = None,
) -> str:
    package, variant = PROJECT / SETTINGS["package"], build_variant(config_settings)
    built = [str(path) for path in (variant, *variant.glob("_*.zip"))]
    loader = EDITABLE_PACKAGE.format(package=str(package), built=built)
    finder = f"__editable___{SETTINGS['module']}_finder"
    facts = {"project": str(PROJECT), "roots": [SETTINGS["module"]]}
    call = f"\n\ninstall({facts!r} | {{'tree': os.path.dirname(__file__)}})\n"
    beside = {
        f"{finder}.py": (HERE / "editable_finder.py").read_bytes() + call.encode(),
        f"{finder}.pth": f"import {finder}\n".encode(),
    }
    return write_wheel(wheel_directory, {"__init__.py": loader.encode()}, beside)
