"""Turns package requests into pins, through each ecosystem's own client."""

import hashlib
import json
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from datetime import timedelta
from email.parser import Parser
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import Any

Pin = dict[str, Any]

WHEEL_PYTHON = "3.12"
WHEEL_POLICIES = [f"manylinux_2_{minor}" for minor in range(28, 11, -1)]
WHEEL_POLICIES += ["manylinux2014", "manylinux2010"]
CONDA_PLATFORMS = {"x86_64": "linux-64", "aarch64": "linux-aarch64"}


def output_of(*argv: str | Path) -> str:
    return subprocess.run(argv, check=True, stdout=subprocess.PIPE, text=True).stdout


def platform_of(request: dict[str, Any]) -> str:
    return str(request.get("platform", "x86_64"))


def solve_conda(micromamba: str, specs: Sequence[str], platform: str) -> list[Pin]:
    if not specs:
        return []
    with tempfile.TemporaryDirectory() as scratch:
        report = output_of(
            *("env", "CONDA_OVERRIDE_GLIBC=2.28", f"CONDA_OVERRIDE_ARCHSPEC={platform}"),
            *(micromamba, "create", "--dry-run", "--json", "--yes"),
            *("--platform", CONDA_PLATFORMS[platform]),
            *("--override-channels", "--channel", "conda-forge", "--prefix", f"{scratch}/env"),
            *specs,
        )
    return [
        {
            "source": "conda",
            "name": package["name"],
            "version": package["version"],
            "build": package["build"],
            "file": f"{package['subdir']}/{package['fn']}",
            "sha256": package["sha256"],
            "size": package["size"],
        }
        for package in json.loads(report)["actions"]["LINK"]
    ]


def resolve_conda(micromamba: str, request: dict[str, Any]) -> list[Pin]:
    specs, alone = request.get("conda", []), request.get("conda-alone", [])
    platform = platform_of(request)
    wanted = {pin["name"] for pin in solve_conda(micromamba, specs, platform)}
    wanted |= {spec.partition("=")[0] for spec in alone}
    wanted -= set(request.get("without", []))
    # One solve of both lists keeps the lone packages in step with the rest.
    return [
        pin for pin in solve_conda(micromamba, specs + alone, platform) if pin["name"] in wanted
    ]


def resolve_wheel(requirement: str, platform: str) -> Pin:
    with tempfile.TemporaryDirectory() as scratch:
        output_of(
            *(sys.executable, "-m", "pip", "download", "--no-deps", "--only-binary=:all:"),
            *("--no-cache-dir", "--python-version", WHEEL_PYTHON, "--dest", scratch),
            *(f"--platform={policy}_{platform}" for policy in WHEEL_POLICIES),
            requirement,
        )
        (wheel,) = Path(scratch).iterdir()
        name, version, build = wheel.stem.split("-", 2)
        with wheel.open("rb") as stream:
            sha256 = hashlib.file_digest(stream, "sha256").hexdigest()
        return {
            "source": "wheel",
            "name": name,
            "version": version,
            "build": build,
            "file": wheel.name,
            "sha256": sha256,
            "size": wheel.stat().st_size,
        }


def debian_mirror() -> str:
    uris = output_of("apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)")
    for uri in uris.split():
        if uri.endswith("/debian/"):
            return uri
    raise SystemExit("pinning Debian packages needs a host whose apt uses a Debian mirror")


def snapshot_time(release: str) -> str:
    """A time at which the snapshot archive holds the files of the index with this Release file.

    The archive answers with its last import before a time, and imports an index a little after its
    date. Debian writes the next one six hours later.
    """
    date = next(line for line in release.splitlines() if line.startswith("Date:"))
    written = parsedate_to_datetime(date.removeprefix("Date:"))
    return (written + timedelta(hours=6)).strftime("%Y%m%dT%H%M%SZ")


def resolve_debs(suite: str, names: Sequence[str]) -> list[Pin]:
    with tempfile.TemporaryDirectory() as scratch:
        state = Path(scratch)
        (state / "lists/partial").mkdir(parents=True)
        (state / "sources.list").write_text(
            "deb [arch=amd64 signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] "
            f"{debian_mirror()} {suite} main\n"
        )
        private_state = [
            f"-oDir::Etc::SourceList={state}/sources.list",
            "-oDir::Etc::SourceParts=-",
            f"-oDir::State::Lists={state}/lists",
            "-oDir::State::Status=/dev/null",
            f"-oDir::Cache={state}",
        ]
        output_of("apt-get", *private_state, "update")
        stanzas = output_of("apt-cache", *private_state, "--no-all-versions", "show", *names)
        (release,) = (state / "lists").glob("*Release")
        snapshot = snapshot_time(release.read_text())
    return [
        {
            "source": "deb",
            "name": fields["Package"],
            "version": fields["Version"],
            "build": fields["Architecture"],
            "file": fields["Filename"],
            "sha256": fields["SHA256"],
            "size": int(fields["Size"]),
            "snapshot": snapshot,
        }
        for fields in map(Parser().parsestr, stanzas.strip().split("\n\n"))
    ]
